"""Decide whether the same terms in another order still say the same thing.

The texts are cut into blocks: runs of terms that are neighbours in both. Two blocks that trade
places while the words around them stand still have traded roles, as in "flights from Oslo to Rome"
/ "flights from Rome to Oslo". `attachment` checks the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise, takewhile

from semcache.semantic.guard.chinese_order import changes_role, may_trade, regroupings
from semcache.semantic.guard.grammar import COMMA, QUESTION
from semcache.semantic.guard.language import LanguageRules, language
from semcache.semantic.guard.links import partner_positions
from semcache.semantic.guard.reading import Term, TermKind, is_time
from semcache.semantic.guard.verdict import Verdict, veto

_MOST_BLOCKS_SEARCHED = 24
# With more blocks than this, the order is doubted whatever they are.
_MOST_BLOCKS_ACCEPTED = 6
# A long text has several clauses, and only a parser could follow a part from one to another.
_PROSE_TERMS = 8
_LONGEST_CHINESE_QUESTION = 20  # terms, most of which are single characters
_MOST_BLOCKS_IN_PROSE = 2


@dataclass(slots=True)
class _Block:
    """A run of terms that both texts have side by side and in the same order."""

    a: list[Term]  # its terms as the first text has them
    b: list[Term]
    place: int  # its rank in b; in a, that is its index
    # The kind of thing that it names, where WORD means a name. None if it has only common words.
    entity: str | None = None

    @property
    def text(self) -> str:
        return " ".join(term.text for term in self.a[:4])


def order_findings(
    a: list[Term],
    b: list[Term],
    rules: LanguageRules,
    marks: set[str],
    *,
    is_sentence: bool,
    is_loose: bool,
) -> Iterator[Verdict]:
    """Yield a finding for each change of order that may change the meaning.

    Both lists hold the same terms. `marks` are those of both texts.
    """
    # The search walks one text, so it must be the same one whichever was given first.
    a, b = sorted((a, b), key=lambda side: [term.key for term in side])
    a, b = _without_floating(a, b, rules)
    blocks = _blocks(a, b, rules)
    if len(blocks) < 2:
        return
    has_clause = "clause" in marks or "whether" in marks
    keys = {term.key for term in a}
    is_prose = len(a) >= (_LONGEST_CHINESE_QUESTION if QUESTION in marks else _PROSE_TERMS)
    most = _MOST_BLOCKS_IN_PROSE if is_prose else _MOST_BLOCKS_ACCEPTED
    if len(blocks) > most or _moves_operand(a, b, rules):
        yield _doubt("the word order differs")
    if rules is language("zh"):
        yield from map(_doubt, _chinese_doubts(a, b, blocks))
    if _hangs_from(a, b, rules) and _hangs_from(b, a, rules):
        yield _doubt("they ask for different things: the head of each describes that of the other")
    for (i, first), (j, second) in combinations(enumerate(blocks[:_MOST_BLOCKS_SEARCHED]), 2):
        if first.place < second.place:
            continue
        between = blocks[i + 1 : j]
        detail = f"{first.text} and {second.text} swap places"
        if is_list := _are_coordinated(blocks[i : j + 1], rules):
            # The order of a list may be a direction, a sequence or a rank.
            if rules.symmetric.isdisjoint(keys):
                is_route = first.a[0].link == "between" or "之间" in keys
                yield veto("roles_differ", detail) if is_route else _doubt(detail)
        elif _swap_roles(first, between, second, has_clause):
            is_sure = not is_loose or bool(first.entity and second.entity)
            yield veto("roles_differ", detail, is_sure=is_sure)
        elif _trade_places(first, between, second):
            if not _is_free_order(first, between, second, rules, has_clause):
                yield _doubt(detail)
        elif _are_confusable(first, second):
            yield _doubt(detail)
        # In a long sentence, two parts of one sort that cross a third have changed roles.
        has_pivot = any(second.place < block.place < first.place for block in between)
        if is_sentence and has_pivot and first.entity is second.entity and not is_list:
            yield veto("roles_differ", detail)


def _chinese_doubts(a: list[Term], b: list[Term], blocks: list[_Block]) -> Iterator[str]:
    """Yield a description of each move that may change the meaning in Chinese."""
    yield from regroupings(a, b)
    if any(block.a[0].inside for block in blocks) and any(block.b[0].inside for block in blocks):
        yield "the characters make other words"  # 牛奶 is not 奶牛
    for first, second in combinations(blocks[:_MOST_BLOCKS_SEARCHED], 2):
        if first.place > second.place and (
            changes_role(first.a, first.b, second.a) or changes_role(second.a, second.b, first.a)
        ):
            yield f"{first.text} and {second.text} may swap roles"


def _hangs_from(a: list[Term], b: list[Term], rules: LanguageRules) -> bool:
    """Return True if the noun that a asks for stands behind a preposition in b.

    Example: "state largest in area" / "area of the largest state".
    """
    opening = [a[0], *takewhile(lambda term: term.link in ("", "'s"), a[1:])]
    head = opening[-1]
    if a[0].link or head.named or head.kind is not TermKind.WORD or not head.key.isascii():
        return False
    link = ""
    for term in b:
        link = term.link or link
        if term.key == head.key:
            return link not in ("", COMMA, "'s", "be", "that", *rules.coordinators)
        if term.named or term.kind is not TermKind.WORD:
            link = ""  # in "Battle of Hastings date" the preposition ends at the name
    return False


def _without_floating(
    a: list[Term], b: list[Term], rules: LanguageRules
) -> tuple[list[Term], list[Term]]:
    """Leave out a lone time and a lone question word, which may stand anywhere."""
    if _has_one_time(a) and _has_one_time(b):
        a, b = ([term for term in side if not is_time(term)] for side in (a, b))
    is_list = any(term.link in rules.coordinators for term in a + b)  # "by price and rating"
    if not is_list and sum(term.key in rules.questions for term in a) == 1:
        a, b = ([term for term in side if term.key not in rules.questions] for side in (a, b))
    return a, b


def _are_confusable(first: _Block, second: _Block) -> bool:
    """Return True for two names, or two numbers, whose roles only their order shows."""
    return (
        first.entity is not None
        and first.entity is second.entity
        and not _keep_roles(first, second)
    )


def _doubt(detail: str) -> Verdict:
    return Verdict("unsure", "order_differs", detail)


def _has_one_time(terms: list[Term]) -> bool:
    """Return True if a text gives a single time. With two, their places say which is which."""
    places = [at for at, term in enumerate(terms) if is_time(term)]
    if not places or any(term.kind is TermKind.SYMBOL for term in terms):
        return False
    plain = all(terms[at].link in ("", COMMA, "'s", "at", "on", "in", "of") for at in places[1:])
    years = sum(terms[at].kind is TermKind.NUMBER for at in places)
    return plain and years < 2 and places[-1] - places[0] < len(places)


def _blocks(a: list[Term], b: list[Term], rules: LanguageRules) -> list[_Block]:
    """Cut the two texts into blocks, and return those in a's order."""
    blocks: list[_Block] = []
    previous = -2
    for term, partner in zip(a, partner_positions(a, b), strict=True):
        if partner != previous + 1:
            blocks.append(_Block(a=[], b=[], place=partner))
        blocks[-1].a.append(term)
        blocks[-1].b.append(b[partner])
        previous = partner
    for rank, block in enumerate(sorted(blocks, key=lambda block: block.place)):
        block.place, block.entity = rank, _entity_of(block, rules)
    return blocks


def _entity_of(block: _Block, rules: LanguageRules) -> str | None:
    """Return the kind of a block's first name, number or other special term, or None."""
    for at, (ours, theirs) in enumerate(zip(block.a, block.b, strict=True)):
        if ours.key in rules.targets and any(not term.link for term in block.a[at + 1 : at + 2]):
            continue  # "Italian restaurants" names no one
        if ours.kind is not TermKind.WORD or ours.named or theirs.named:
            return ours.kind
    return None


def _moves_operand(a: list[Term], b: list[Term], rules: LanguageRules) -> bool:
    """Return True if a negation, an "only" or an operator stands beside other words in b.

    Example: "only admins edit pages" / "admins only edit pages".
    """
    bound = [
        {
            (term.key, after.key)
            for term, after in pairwise([*side, Term("", "")])
            if term.kind in (TermKind.NEGATION, TermKind.SYMBOL)
            or after.kind is TermKind.SYMBOL
            or term.key in rules.focusing
        }
        for side in (a, b)
    ]
    return bound[0] != bound[1]


def _are_coordinated(span: list[_Block], rules: LanguageRules) -> bool:
    """Return True if the blocks are whole items of one list, in both texts.

    Example: "cats and dogs" / "dogs and cats".
    """
    in_b = sorted(span, key=lambda block: block.place)
    joints = [block.a[0].link for block in span[1:]], [block.b[0].link for block in in_b[1:]]
    links = {*joints[0], *joints[1]}
    if not links <= {*rules.coordinators, "vs", COMMA} or {"and", "or"} <= links:
        return False
    if any(link != COMMA and later == COMMA for side in joints for link, later in pairwise(side)):
        return False  # the list has ended
    # In "tea, milk, jam and bread" a part of the list has only commas.
    return links != {COMMA} or (len(span) > 2 and len({block.entity for block in span}) == 1)


def _trade_places(first: _Block, between: list[_Block], second: _Block) -> bool:
    """Return True if two blocks have exactly swapped, with the links and blocks between unmoved."""
    return (
        first.place - second.place == len(between) + 1
        and all(second.place < block.place < first.place for block in between)
        and _slot(second.a[0]) == _slot(first.b[0])
        and all(_slot(block.a[0]) == _slot(block.b[0]) for block in between)
    )


def _slot(term: Term) -> str:
    """Return the link that gives a term its role. A comma or "that" gives none."""
    return "" if term.link in (COMMA, "that") else term.link


def _swap_roles(first: _Block, between: list[_Block], second: _Block, has_clause: bool) -> bool:
    """Return True if two blocks surely have each other's role.

    Example: "convert text to bytes" / "convert bytes to text".
    """
    link = second.a[0].link
    if link in ("to", "from", "than") and first.b[0].link == link:  # text to bytes, and back
        return link not in (first.a[0].link, second.b[0].link)
    if not _trade_places(first, between, second):
        return False
    if first.entity is second.entity and between:  # a dog bites a man, but 猫能和狗一起养 is mutual
        has_verb = has_clause or bool(between[0].a[0].form)
        return bool(first.entity) or (link != "and" and (has_verb or _is_linked(between, second)))
    if first.entity is second.entity or between or _is_linked(between, second):
        return first.entity is second.entity and _is_linked(between, second)
    # A name has crossed a verb: who manages Ann, and whom Ann manages.
    name, verb = (first, second) if first.entity else (second, first)
    if verb.entity or name.entity not in (TermKind.WORD, TermKind.IDENTIFIER) or len(verb.a) > 1:
        return False
    is_relative = first.a[0].link == second.b[0].link == "that"
    return is_relative or (has_clause and verb.a[0].form != verb.b[0].form)


def _is_linked(between: list[_Block], second: _Block) -> bool:
    """Return True if a preposition or conjunction stands between two swapped blocks."""
    return any(_slot(block.a[0]) for block in [*between, second])


def _is_free_order(
    first: _Block, between: list[_Block], second: _Block, rules: LanguageRules, has_clause: bool
) -> bool:
    """Return True if two blocks may swap without changing the meaning.

    Example: "password reset" / "reset password". It is not so for milk chocolate and chocolate
    milk.
    """
    sides = (first, second)
    if _is_linked(between, second):
        return False
    if rules is language("zh") and not (first.entity and first.entity is second.entity):
        return not between and may_trade(first.a, second.a, has_clause)
    is_action = any(_is_action(block, rules) for block in sides)
    if between:
        return is_action and not has_clause and not any(block.entity for block in between)
    if COMMA in (second.a[0].link, first.b[0].link) and first.entity is not second.entity:
        return True
    participles = sum(any(t.form == "ed" for t in block.a + block.b) for block in sides)
    is_relative = any(t.link == "that" for block in sides for t in (block.a[0], block.b[0]))
    if has_clause or is_relative or (participles and (first.entity or second.entity)):
        return False
    if not (first.entity or second.entity) and any(
        len(block.a) == 1 and block.a[0].key in rules.fixed_order for block in sides
    ):
        return False
    if first.entity and first.entity is second.entity:
        return _keep_roles(first, second)
    adjectives = sum(block.a[0].key in rules.adjectives for block in sides)
    return bool(is_action or first.entity or second.entity or participles == 1 or adjectives)


def _is_action(block: _Block, rules: LanguageRules) -> bool:
    """Return True if a block starts with a verb whose object may come before or after it."""
    is_gerund = block.a[0].form == block.b[0].form == "ing"  # a noun, as in "checking account"
    return block.a[0].key in rules.actions and not block.entity and not is_gerund


def _keep_roles(first: _Block, second: _Block) -> bool:
    """Return True if a preposition tells two names apart in both texts, so that they may move.

    Example: "flights from Oslo to Rome" / "flights to Rome from Oslo".
    """
    for block, other in ((first, second), (second, first)):
        links = {block.a[0].link, block.b[0].link}
        if links & {"agent"} and len(links) == 2:
            return True
        if len(links) == 1 and not links & {"", COMMA, other.a[0].link, other.b[0].link}:
            return True
    return first.entity is TermKind.NUMBER and len(first.a) > 1 and len(second.a) > 1
