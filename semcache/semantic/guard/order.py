"""Decide whether shared terms in another order still say the same thing.

The texts are cut into blocks: runs of terms that are neighbours in both. Moving a block with
its preposition is harmless. Two blocks that trade places while the words around them stand
still have traded roles.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise, takewhile

from semcache.semantic.guard.chinese_order import changes_role, may_trade, regroupings
from semcache.semantic.guard.grammar import ASKS, COMMA
from semcache.semantic.guard.keywords import numbers_moved
from semcache.semantic.guard.language import Language, language
from semcache.semantic.guard.links import partner_positions
from semcache.semantic.guard.reading import Kind, Term, is_time
from semcache.semantic.guard.verdict import Verdict, veto

_MOST_BLOCKS_SEARCHED = 24
_MOST_BLOCKS_ACCEPTED = 6
_SHUFFLED_BLOCKS = 5
# A long text has several clauses, and only a parser could follow a part from one to another.
_PROSE_TERMS = 8
_LONGEST_CHINESE_QUESTION = 20  # terms, most of which are single characters
_MOST_BLOCKS_IN_PROSE = 2


@dataclass(slots=True)
class _Block:
    a: list[Term]
    b: list[Term]
    place: int  # its rank in b; in a, that is its index
    sort: str | None = None  # what it names, if more than common words; Kind.WORD is a name

    @property
    def text(self) -> str:
        return " ".join(term.text for term in self.a[:4])


def order_findings(
    a: list[Term],
    b: list[Term],
    rules: Language,
    marks: set[str],
    *,
    is_sentence: bool,
    is_loose: bool,
) -> Iterator[Verdict]:
    """Both lists hold the same terms. `marks` are those of both texts."""
    # The search walks one text, so it must be the same one whichever was given first.
    a, b = sorted((a, b), key=lambda side: [term.key for term in side])
    a, b = _without_floating(a, b, rules)
    blocks = _blocks(a, b, rules)
    if len(blocks) < 2:
        return
    has_clause = "clause" in marks or "whether" in marks
    is_question = any(mark.startswith(ASKS) for mark in marks)
    is_prose = len(a) >= (_LONGEST_CHINESE_QUESTION if is_question else _PROSE_TERMS)
    most = _MOST_BLOCKS_IN_PROSE if is_prose else _MOST_BLOCKS_ACCEPTED
    if len(blocks) > most or _moves_operand(a, b, rules):
        yield _doubt("the word order differs")
    if rules is language("zh"):
        yield from map(_doubt, _chinese_doubts(a, b, blocks))
    units = [term.key for term in a if term.kind is Kind.UNIT]
    if len(set(units)) < len(units) and numbers_moved(a, b):  # 8 GB of memory, 256 GB of disk
        yield _doubt("the amounts go with other words")
    if _hangs_from(a, b, rules) and _hangs_from(b, a, rules):
        yield _doubt("they ask for different things: the head of each describes that of the other")
    for (i, first), (j, second) in combinations(enumerate(blocks[:_MOST_BLOCKS_SEARCHED]), 2):
        if first.place < second.place:
            continue
        if _are_coordinated(blocks[i : j + 1], rules):
            yield from _judge_list(first, second, a, rules)
            continue
        between = blocks[i + 1 : j]
        if _swaps_targets(first, second):
            is_sure = not is_loose or bool(first.sort and second.sort)
            yield veto(
                "roles_differ", f"{first.text} and {second.text} swap places", is_sure=is_sure
            )
        elif _trade_places(first, between, second):
            yield from _judge_trade(first, between, second, rules, has_clause, is_loose)
        elif _are_confusable(first, second) or _crosses_verb(first, second, has_clause):
            yield _doubt(f"{first.text} and {second.text} are in another order")
        if is_sentence:
            yield from _shuffles(first, between, second, len(blocks))


def _chinese_doubts(a: list[Term], b: list[Term], blocks: list[_Block]) -> Iterator[str]:
    yield from regroupings(a, b)
    if any(block.a[0].inside for block in blocks) and any(block.b[0].inside for block in blocks):
        yield "the characters make other words"  # 牛奶 is not 奶牛
    for first, second in combinations(blocks[:_MOST_BLOCKS_SEARCHED], 2):
        if first.place > second.place and (
            changes_role(first.a, first.b, second.a) or changes_role(second.a, second.b, first.a)
        ):
            yield f"{first.text} and {second.text} may swap roles"


def _hangs_from(a: list[Term], b: list[Term], rules: Language) -> bool:
    """Tell whether b has what a asks for behind a preposition, as "largest in population" has."""
    opening = [a[0], *takewhile(lambda term: term.link in ("", "'s"), a[1:])]
    head = opening[-1]
    if a[0].link or head.named or head.kind is not Kind.WORD or not head.key.isascii():
        return False
    link = ""
    for term in b:
        link = term.link or link
        if term.key == head.key:
            return link not in ("", COMMA, "'s", "be", "that", *rules.coordinators)
        if term.named or term.kind is not Kind.WORD:
            link = ""  # in "Battle of Hastings date" the preposition ends at the name
    return False


def _shuffles(
    first: _Block, between: list[_Block], second: _Block, count: int
) -> Iterator[Verdict]:
    """Doubt a sentence that keeps its words but rearranges them.

    Where two parts of one sort cross a third, it is a veto: an entailment model accepts many such.
    """
    has_pivot = any(second.place < block.place < first.place for block in between)
    is_adjacent = not between and first.place - second.place == 1
    detail = f"{first.text} and {second.text} swap places"
    if has_pivot and first.sort is second.sort:
        yield Verdict("different", "roles_differ", detail)
    elif count >= _SHUFFLED_BLOCKS or not (has_pivot or is_adjacent or first.sort is second.sort):
        yield _doubt(detail)


def _without_floating(
    a: list[Term], b: list[Term], rules: Language
) -> tuple[list[Term], list[Term]]:
    """Leave out a lone time and a lone question word, which may stand anywhere."""
    if _has_one_time(a) and _has_one_time(b):
        a, b = ([term for term in side if not is_time(term)] for side in (a, b))
    is_list = any(term.link in rules.coordinators for term in a + b)  # "by price and rating"
    if not is_list and sum(term.key in rules.questions for term in a) == 1:
        a, b = ([term for term in side if term.key not in rules.questions] for side in (a, b))
    return a, b


def _are_confusable(first: _Block, second: _Block) -> bool:
    return first.sort is not None and first.sort is second.sort and not _keep_roles(first, second)


def _doubt(detail: str) -> Verdict:
    return Verdict("unsure", "order_differs", detail)


def _has_one_time(terms: list[Term]) -> bool:
    """One time may stand anywhere. With two, their places say which is which."""
    places = [at for at, term in enumerate(terms) if is_time(term)]
    if not places or any(term.kind is Kind.SYMBOL for term in terms):
        return False
    plain = all(terms[at].link in ("", COMMA, "'s", "at", "on", "in", "of") for at in places[1:])
    years = sum(terms[at].kind is Kind.NUMBER for at in places)
    return plain and years < 2 and places[-1] - places[0] < len(places)


def _blocks(a: list[Term], b: list[Term], rules: Language) -> list[_Block]:
    blocks: list[_Block] = []
    previous = -2
    for term, partner in zip(a, partner_positions(a, b), strict=True):
        if partner != previous + 1:
            blocks.append(_Block([], [], partner))
        blocks[-1].a.append(term)
        blocks[-1].b.append(b[partner])
        previous = partner
    for rank, block in enumerate(sorted(blocks, key=lambda block: block.place)):
        block.place, block.sort = rank, _sort(block, rules)
    return blocks


def _sort(block: _Block, rules: Language) -> str | None:
    for at, (ours, theirs) in enumerate(zip(block.a, block.b, strict=True)):
        if ours.key in rules.targets and any(not term.link for term in block.a[at + 1 : at + 2]):
            continue  # "Italian restaurants" names no one
        if ours.kind is not Kind.WORD or ours.named or theirs.named:
            return ours.kind
    return None


def _moves_operand(a: list[Term], b: list[Term], rules: Language) -> bool:
    """A negation, an "only" or an operator must stay next to what it applies to."""
    bound = [
        {
            (term.key, after.key)
            for term, after in pairwise([*side, Term("", "")])
            if term.kind in (Kind.NEGATION, Kind.SYMBOL)
            or after.kind is Kind.SYMBOL
            or term.key in rules.focusing
        }
        for side in (a, b)
    ]
    return bound[0] != bound[1]


def _are_coordinated(span: list[_Block], rules: Language) -> bool:
    """Tell whether the blocks are whole items of one list, in both texts."""
    in_b = sorted(span, key=lambda block: block.place)
    joints = [block.a[0].link for block in span[1:]], [block.b[0].link for block in in_b[1:]]
    links = {*joints[0], *joints[1]}
    if not links <= {*rules.coordinators, "vs", COMMA} or {"and", "or"} <= links:
        return False
    if any(link != COMMA and later == COMMA for side in joints for link, later in pairwise(side)):
        return False  # the list has ended
    # In "tea, milk, jam and bread" a part of the list has only commas.
    return links != {COMMA} or (len(span) > 2 and len({block.sort for block in span}) == 1)


def _judge_list(
    first: _Block, second: _Block, terms: list[Term], rules: Language
) -> Iterator[Verdict]:
    """Cats and dogs are dogs and cats, but the order of two names often gives a direction."""
    detail = f"{first.text} and {second.text} swap places"
    keys = {term.key for term in terms}
    is_between = first.a[0].link == "between" or "之间" in keys
    if is_between and keys.isdisjoint(rules.symmetric):
        yield veto("roles_differ", detail)
    elif second.a[0].link != "or" and keys.isdisjoint(rules.symmetric):
        are_labels = all(
            block.sort and not (block.sort is Kind.NUMBER and len(block.a) > 1)
            for block in (first, second)
        )
        is_ordered = second.a[0].link == "vs" or not keys.isdisjoint(rules.ordering)
        if are_labels or is_ordered or first.a[0].form == "ed":
            yield _doubt(detail)


def _swaps_targets(first: _Block, second: _Block) -> bool:
    """Tell "text to bytes" from "bytes to text", whatever else has moved."""
    link = second.a[0].link
    is_directed = link in ("to", "from", "than") and first.b[0].link == link
    return is_directed and link not in (first.a[0].link, second.b[0].link)


def _trade_places(first: _Block, between: list[_Block], second: _Block) -> bool:
    return (
        first.place - second.place == len(between) + 1
        and all(second.place < block.place < first.place for block in between)
        and _slot(second.a[0]) == _slot(first.b[0])
        and all(_slot(block.a[0]) == _slot(block.b[0]) for block in between)
    )


def _slot(term: Term) -> str:
    return "" if term.link in (COMMA, "that") else term.link


def _judge_trade(
    first: _Block,
    between: list[_Block],
    second: _Block,
    rules: Language,
    has_clause: bool,
    is_loose: bool,
) -> Iterator[Verdict]:
    detail = f"{first.text} and {second.text} swap places"
    linked = any(_slot(block.a[0]) for block in [*between, second])
    alike = first.sort is second.sort
    has_verb = bool(between) and (has_clause or bool(between[0].a[0].form))
    if alike and (linked or has_verb or (between and first.sort)):
        yield veto("roles_differ", detail, is_sure=not is_loose or bool(first.sort))
    elif not (between or linked or alike) and _is_clause(first, second, has_clause):
        yield veto("roles_differ", detail, is_sure=not is_loose)
    elif linked or not _is_free_order(first, between, second, rules, has_clause):
        yield _doubt(detail)


def _is_clause(first: _Block, second: _Block, has_clause: bool) -> bool:
    """Tell whether a name is a verb's subject in one text and its object in the other."""
    name, verb = (first, second) if first.sort else (second, first)
    if verb.sort or name.sort not in (Kind.WORD, Kind.IDENTIFIER) or len(verb.a) > 1:
        return False
    is_relative = first.a[0].link == second.b[0].link == "that"
    return is_relative or (has_clause and verb.a[0].form != verb.b[0].form)


def _is_free_order(
    first: _Block, between: list[_Block], second: _Block, rules: Language, has_clause: bool
) -> bool:
    """Allow "password reset" for "reset password", but not "milk chocolate" for its reverse."""
    sides = (first, second)
    if rules is language("zh") and not (first.sort and first.sort is second.sort):
        return not between and may_trade(first.a, second.a, has_clause)
    if any(sum(len(term.key) for term in block.a) < 2 and not block.sort for block in sides):
        return False
    is_action = any(_is_action(block, rules) for block in sides)
    if between:
        return is_action and not has_clause and not any(block.sort for block in between)
    if COMMA in (second.a[0].link, first.b[0].link) and first.sort is not second.sort:
        return True
    participles = sum(any(t.form == "ed" for t in block.a + block.b) for block in sides)
    is_relative = any(t.link == "that" for block in sides for t in (block.a[0], block.b[0]))
    if has_clause or is_relative or (participles and (first.sort or second.sort)):
        return False
    if not (first.sort or second.sort) and any(
        len(block.a) == 1 and block.a[0].key in rules.fixed_order for block in sides
    ):
        return False
    if first.sort and first.sort is second.sort:
        return first.sort is Kind.NUMBER and len(first.a) > 1 and len(second.a) > 1
    adjectives = sum(block.a[0].key in rules.adjectives for block in sides)
    is_long = len(first.a) + len(second.a) > 2
    return bool(is_action or first.sort or second.sort or is_long or participles == 1 or adjectives)


def _is_action(block: _Block, rules: Language) -> bool:
    is_gerund = block.a[0].form == block.b[0].form == "ing"  # a noun, as in "checking account"
    return block.a[0].key in rules.actions and not block.sort and not is_gerund


def _keep_roles(first: _Block, second: _Block) -> bool:
    """Two names may change order when a preposition tells them apart in both texts."""
    for block, other in ((first, second), (second, first)):
        links = {block.a[0].link, block.b[0].link}
        if links & {"agent"} and len(links) == 2:
            return True
        if len(links) == 1 and not links & {"", COMMA, other.a[0].link, other.b[0].link}:
            return True
    return first.sort is Kind.NUMBER and len(first.a) > 1 and len(second.a) > 1


def _crosses_verb(first: _Block, second: _Block, has_clause: bool) -> bool:
    """Catch "firms that own part of Acme" against "firms that Acme owns part of"."""
    if _keep_roles(first, second):
        return False
    opens_clause = first.a[0].link == "that" and second.b[0].link == "that"
    changes_side = first.b[0].link != second.a[0].link and not first.a[0].link + second.b[0].link
    has_verb = any(term.form for term in (first.a[0], first.b[0], second.a[0], second.b[0]))
    return opens_clause or (has_clause and changes_side and has_verb and first.sort != second.sort)
