"""What word order still says to a tool that takes keywords."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from semcache.semantic.guard.grammar import COMMA
from semcache.semantic.guard.language import Language, listed
from semcache.semantic.guard.reading import Kind, Term
from semcache.semantic.guard.verdict import Verdict

_EDGE = Term("", "")
_SYMMETRIC = frozenset({"", COMMA, "and", "or", "vs", "between", "be", "that", "'s"})


def keyword_findings(a: list[Term], b: list[Term], rules: Language) -> Iterator[Verdict]:
    """Both lists hold the same terms, in another order."""
    if _operands(a, rules) != _operands(b, rules):
        yield Verdict("unsure", "roles_differ", "a negation or an operator applies to other words")
    if _quotations(a) != _quotations(b):
        yield Verdict("unsure", "form_differs", "they quote different phrases")
    if all(_numbered(a, side) != _numbered(b, side) for side in (-1, 1)):
        yield Verdict("unsure", "roles_differ", "the numbers go with other words")
    ours, theirs = _objects(a), _objects(b)
    for link in sorted(ours.keys() & theirs.keys()):
        if not (ours[link][0] <= theirs[link][1] and theirs[link][0] <= ours[link][1]):
            yield Verdict("unsure", "roles_differ", f"'{link}' leads to other words")


def _with_neighbours(terms: list[Term]) -> Iterator[tuple[Term, Term, Term]]:
    return zip([_EDGE, *terms], terms, [*terms[1:], _EDGE], strict=False)


def _operands(terms: list[Term], rules: Language) -> Counter[tuple[str, ...]]:
    bound: Counter[tuple[str, ...]] = Counter()
    for before, term, after in _with_neighbours(terms):
        if term.link == "or":
            bound["or", *sorted((before.key, term.key))] += 1
        if term.key in ("and", "or"):
            bound[term.key, *sorted((before.key, after.key))] += 1
        elif term.kind is Kind.SYMBOL:
            is_prefix = term.key in ("+", "#", "@", "~") and after.kind is Kind.WORD
            bound["" if is_prefix else before.key, term.key, after.key] += 1
        elif term.kind is Kind.NEGATION or term.key in rules.focusing:
            # "Wifi not working" has a subject, and "no smoking" has none.
            has_subject = after.form in ("ed", "ing") and not term.link and not term.written
            bound[before.key if has_subject else "", term.key, after.key] += 1
        elif not rules.data and _may_be_grammar(term):
            bound[term.key, after.key] += 1
    return bound


def _may_be_grammar(term: Term) -> bool:
    """In a language without rules, whether a word might be its "not", "from" or "to"."""
    is_short = len(term.key) <= 3 and term.kind is Kind.WORD
    return is_short or term.key in listed("negations") or term.key in listed("directions")


def _quotations(terms: list[Term]) -> list[list[str]]:
    runs = groupby(terms, lambda term: term.quoted)
    phrases = ([term.key for term in run] for quoted, run in runs if quoted)
    return sorted(phrase for phrase in phrases if len(phrase) > 1)


def _numbered(terms: list[Term], side: int) -> list[tuple[str, str]]:
    """Each number with its unit, or else its neighbour on one side. A lone one may go anywhere."""
    bound: list[tuple[str, str]] = []
    loose: dict[str, list[tuple[str, str]]] = {}
    for before, term, after in _with_neighbours(terms):
        if term.kind is Kind.NUMBER and after.kind is Kind.UNIT:
            bound.append((term.key, after.key))
        elif term.kind is not Kind.WORD and any(map(str.isdigit, term.key)):
            if term.kind is not Kind.IDENTIFIER or term.key.lstrip("v")[:1].isdigit():
                label = term.link if term.link in ("from", "to") else ""
                neighbour = label or (before if side < 0 else after).key
                loose.setdefault(Kind.NUMBER, []).append((term.key, neighbour))
        elif term.kind is Kind.TIME:
            loose.setdefault(Kind.TIME, []).append((term.key, (before if side < 0 else after).key))
    return sorted(bound + [each for alike in loose.values() if len(alike) > 1 for each in alike])


def _objects(terms: list[Term]) -> dict[str, tuple[set[str], set[str]]]:
    """For each preposition, the first words and all the words that it leads to."""
    objects: dict[str, tuple[set[str], set[str]]] = {}
    link = ""
    for term in terms:
        link = term.link or link
        if link not in _SYMMETRIC:
            first, every = objects.setdefault(link, (set(), set()))
            every.add(term.key)
            if term.link:
                first.add(term.key)
    return objects
