"""Check that prepositions give each shared term the same role in both texts."""

from collections.abc import Iterator
from itertools import takewhile

from semcache.semantic.guard.grammar import COMMA
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.verdict import Verdict, veto

_STRUCTURAL = frozenset({"", COMMA, "be", "that", "'s"})


def link_findings(
    a: list[Term],
    b: list[Term],
    partners: list[int],
    inverse: list[int],
    rules: LanguageRules,
    *,
    is_reworded: bool,
) -> Iterator[Verdict]:
    """Yield a finding for each term of a that has another role in b. Call it both ways.

    Example: "flights to Oslo" / "flights from Oslo". `partners` gives each of a's terms its place
    in b, and `inverse` gives each of b's its place in a.
    """
    heads = {b[at].phrase: at for at in range(len(b) - 1, -1, -1)}
    for at, term in enumerate(a):
        if not term.link:
            continue
        partner = partners[at]
        is_in_place = at > 0 and partners[at - 1] == partner - 1  # after the same word in both
        if term.link == "'s" and b[partner].link == "of" and is_in_place:
            yield veto("roles_differ", f"{a[at - 1].text} and {term.text} swap roles")
        # In "to sunny Rome" the link of Rome is on the first word of its phrase.
        head = heads[b[partner].phrase]
        inherits = head == partner or a[inverse[head]].phrase == term.phrase
        theirs = b[head].link if inherits else ""
        if theirs == term.link:
            continue
        if (term.link, theirs) in rules.opposite_links or _bounds_a_time(term, theirs):
            detail = f"'{term.link} {term.text}' and '{theirs} {term.text}' differ"
            yield veto("roles_differ", detail)
        elif term.link == "agent" and not theirs and is_in_place and not is_reworded:
            yield veto("roles_differ", f"{term.text} acts in only one")  # "managed by", "manage"
        elif not _is_harmless(a, at, b, partners, theirs, rules):
            yield Verdict("unsure", "roles_differ", f"only one has '{term.link} {term.text}'")


def _is_harmless(
    a: list[Term], at: int, b: list[Term], partners: list[int], theirs: str, rules: LanguageRules
) -> bool:
    """Return True if the term at `at` keeps its role although its link in b is `theirs`.

    Example: "price of a room" / "price for a room".
    """
    term = a[at]
    if term.link in rules.coordinators:  # attachment.py checks what each item holds
        joints = {other.link for other in b[:50]}
        if theirs in rules.coordinators:
            return False
        is_implied = term.link == "and" and not joints.isdisjoint((COMMA, "that"))
        return is_implied or term.link in joints
    if term.link in (COMMA, *rules.weak_links) and _becomes_compound(a, at, b, partners, rules):
        return False
    if term.link in _STRUCTURAL:
        return True
    if theirs in _STRUCTURAL:
        return _can_be_dropped(a, at, b, partners, rules)
    is_alike = (term.link, theirs) in rules.alike_links or _alike_for_object(term, theirs, rules)
    return is_alike and not _needs_its_link(a, at, theirs, rules)


def _becomes_compound(
    a: list[Term], at: int, b: list[Term], partners: list[int], rules: LanguageRules
) -> bool:
    """Return True if two nouns that a links make a compound in b, which may mean something else.

    Example: "users in groups" / "user groups". A name needs no link, as in "weather Oslo".
    """
    link = a[at].link
    if not at or link == "'s":
        return False
    following = range(at + 1, min(at + 5, len(a)))
    end = max(takewhile(lambda later: not a[later].link, following), default=at)  # of the phrase
    host, head = a[at - 1], a[end]
    their_host, their_head = b[partners[at - 1]], b[partners[end]]
    if link == "with" and their_host.link == "'s" and head.key.isascii():
        return True  # photos with Ann, Ann's photos
    if not all(map(_is_common_noun, (host, head, their_host, their_head))):
        return False
    is_topic = head.key in rules.technical and not head.form  # "sort a list in python"
    if is_topic or host.key in rules.questions:
        return False
    if link in _STRUCTURAL and (end > at or (host.form, their_host.form) != ("s", "")):
        return False
    if partners[at] == partners[at - 1] + 1:
        return b[partners[at]].link in ("", "'s")
    return link == "with" and their_host.phrase == their_head.phrase


def _is_common_noun(term: Term) -> bool:
    """Return True if a term may be a common noun of English.

    Chinese terms never count, since a Chinese compound has the sense of the longer phrase.
    """
    return (
        term.kind is TermKind.WORD and term.key.isascii() and not term.named and term.form != "ed"
    )


def _bounds_a_time(term: Term, theirs: str) -> bool:
    """Return True if a time is a limit in one text and a moment in the other.

    Example: "orders before Friday" / "orders on Friday".
    """
    is_bound = term.link in ("before", "after", "since", "until")
    return term.kind is TermKind.TIME and is_bound and theirs in ("on", "in", "at")


def partner_positions(a: list[Term], b: list[Term]) -> list[int]:
    """Return the position in b of each term of a. Repeated terms pair up in order."""
    if any(term.tag for term in a):
        return _partners_by_context(a, b)
    places: dict[str, list[int]] = {}
    for at in reversed(range(len(b))):
        places.setdefault(b[at].key, []).append(at)
    return [places[term.key].pop() for term in a]


def _partners_by_context(a: list[Term], b: list[Term]) -> list[int]:
    """Pair up Chinese terms, first those with equal neighbours, as characters often repeat."""
    ours, theirs = (["", *(term.key for term in side), ""] for side in (a, b))
    partners: dict[int, int] = {}
    # Match with both neighbours, then the left one, then the right one, then none.
    for start, end in ((0, 3), (0, 2), (1, 3), (1, 2)):
        places: dict[tuple[str, ...], list[int]] = {}
        for at in sorted(set(range(len(b))) - set(partners.values()), reverse=True):
            places.setdefault(tuple(theirs[at + start : at + end]), []).append(at)
        for at in range(len(a)):
            if at not in partners and (free := places.get(tuple(ours[at + start : at + end]))):
                partners[at] = free.pop()
    return [partners[at] for at in range(len(a))]


def _needs_its_link(terms: list[Term], at: int, other: str, rules: LanguageRules) -> bool:
    """Return True if two prepositions that are often interchangeable are not so here.

    Example: "a table for 8" / "a table at 8".
    """
    term, pair = terms[at], {terms[at].link, other}
    if _is_span(terms, at, rules):
        return True
    if term.kind is TermKind.NUMBER and len(term.key) < 3:  # a table for 8, a table at 8
        return "at" in pair
    if pair == {"in", "with"} and term.key.isascii():  # a tool or a language has either
        return not (term.named or term.key in rules.technical)
    if term.kind is not TermKind.WORD or pair in ({"on", "about"}, {"at", "in"}, {"by", "agent"}):
        return False
    if term.named and "with" in pair and not pair.isdisjoint(("by", "of")):
        return True
    return at > 0 and terms[at - 1].key in rules.many_roles  # a photo of Ann, a photo for Ann


def _is_span(terms: list[Term], at: int, rules: LanguageRules) -> bool:
    """Return True if a length of time starts here. Then "in 3 days" is not "for 3 days"."""
    at += terms[at].kind is TermKind.NUMBER
    return at < len(terms) and terms[at].key in rules.durations


def _alike_for_object(term: Term, theirs: str, rules: LanguageRules) -> bool:
    """Return True if two prepositions mean the same before this particular term.

    Example: "orders from last week" / "orders in last week".
    """
    pair = {term.link, theirs}
    if pair == {"to", "in"}:  # "5 miles in km", "hello in French"
        return term.kind is TermKind.UNIT or term.key in rules.targets
    if _is_past_period(term) and pair <= {"from", "in", "for", "during", "over"}:
        return True
    is_label = term.kind in (TermKind.TIME, TermKind.IDENTIFIER) or term.named
    return pair <= {"in", "on", "at", "for", "of"} and is_label


def _is_past_period(term: Term) -> bool:
    return term.kind is TermKind.TIME and term.key.startswith(("last", "past", "yesterday"))


def _can_be_dropped(
    a: list[Term], at: int, b: list[Term], partners: list[int], rules: LanguageRules
) -> bool:
    """Return True if b may omit the link of the term at `at`.

    Example: "flights from Boston to Denver" / "flights Boston to Denver".
    """
    term, partner = a[at], partners[at]
    following = a[at + 1 : at + 5]
    match term.link:
        case "from":  # "orders from last week", "Boston to Denver"
            return _is_past_period(term) or any(
                later.link == "to" and partners[at + offset] > partner
                for offset, later in enumerate(following, 1)
            )
        case "to":  # an infinitive
            return term.key in rules.actions or (at > 0 and a[at - 1].key in rules.questions)
        case "agent":  # "owned by Google" is "Google owns", never "owns Google"
            is_active = not any(other.link == "agent" for other in b[:50])
            return is_active and at > 0 and partner < partners[at - 1]
        case "of" if at and a[at - 1].key in rules.containers:  # a glass of wine, a wine glass
            return False
        case "by":
            return term.kind is TermKind.WORD and term.named
        case "in" if _is_span(a, at, rules):
            return False
    return term.link in rules.weak_links
