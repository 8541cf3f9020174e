"""Check a change of word order for a tool that takes keywords.

Such a tool ignores most order, so these rules take the place of `order` and `attachment`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from semcache.semantic.guard.grammar import COMMA
from semcache.semantic.guard.language import LanguageRules, listed
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.verdict import Verdict

_OPERATORS = ("plus", "minus", "times", "divided")
_EDGE = Term("", "")  # stands for the neighbour of a first or last term
# The links that give the following words no role of their own.
_SYMMETRIC = frozenset({"", COMMA, "and", "or", "vs", "between", "be", "that", "'s"})
_FIELD = re.compile(r"(?<!\w)(\w++) ?: ++(\w++)")


def field_difference(a: str, b: str) -> Verdict | None:
    """Return a doubt if a `field: value` pair has another value in the other text.

    Example: "author: Smith editor: Jones" / "author: Jones editor: Smith". The terms alone don't
    show what a colon binds.
    """
    ours, theirs = (dict(_FIELD.findall(text.lower())) for text in (a, b))
    if any(ours[field] != theirs[field] for field in ours.keys() & theirs.keys()):
        return Verdict("unsure", "roles_differ", "a field has another value")
    return None


def keyword_findings(a: list[Term], b: list[Term], rules: LanguageRules) -> Iterator[Verdict]:
    """Yield a doubt for each change of order that matters even among keywords.

    Example: "python not java" / "java not python". Both lists hold the same terms.
    """
    if _operands(a, rules) != _operands(b, rules):
        yield Verdict("unsure", "roles_differ", "a negation or an operator applies to other words")
    if all(lacking := (_free_of(a), _free_of(b))) and lacking[0] != lacking[1]:
        yield Verdict("unsure", "roles_differ", "'free' follows other words")
    if _quotations(a) != _quotations(b):
        yield Verdict("unsure", "form_differs", "they quote different phrases")
    if _numbers_moved(a, b):
        yield Verdict("unsure", "roles_differ", "the numbers go with other words")
    ours, theirs = _objects(a), _objects(b)
    for link in sorted(ours.keys() & theirs.keys()):
        (our_first, our_all), (their_first, their_all) = ours[link], theirs[link]
        if link in rules.weak_links:  # "in Rome centre" may be "in centre Rome"
            agree = our_first <= their_all and their_first <= our_all
        else:
            agree = our_first == their_first
        if not agree:
            yield Verdict("unsure", "roles_differ", f"'{link}' leads to other words")


def _with_neighbours(terms: list[Term]) -> Iterator[tuple[Term, Term, Term]]:
    return zip([_EDGE, *terms], terms, [*terms[1:], _EDGE], strict=False)


def _operands(terms: list[Term], rules: LanguageRules) -> Counter[tuple[str, ...]]:
    """Count each negation and operator together with the words that it applies to."""
    bound: Counter[tuple[str, ...]] = Counter()
    for before, term, after in _with_neighbours(terms):
        if term.link == "or":
            bound["or", *sorted((before.key, term.key))] += 1
        if term.key in ("and", "or"):
            bound[term.key, *sorted((before.key, after.key))] += 1
        elif term.kind is TermKind.SYMBOL or term.text in _OPERATORS:
            is_prefix = term.key in ("+", "#", "@", "~") and after.kind is TermKind.WORD
            bound["" if is_prefix else before.key, term.key, after.key] += 1
        elif term.kind is TermKind.NEGATION or term.key in rules.focusing:
            # "Wifi not working" has a subject, and "no smoking" has none.
            has_subject = after.form in ("ed", "ing") and not term.link and not term.written
            bound[before.key if has_subject else "", term.key, after.key] += 1
        elif not rules.data and _may_be_grammar(term):
            bound[term.key, after.key] += 1
    return bound


def _free_of(terms: list[Term]) -> set[str]:
    """Return the words that "free" negates, such as the gluten of "gluten free bread".

    At either end of a text, "free" is about the price.
    """
    return {before.key for before, term in pairwise(terms[:-1]) if term.text.lower() == "free"}


def _may_be_grammar(term: Term) -> bool:
    """Return True if a word in a language without rules might be its "not", "from" or "to"."""
    is_short = len(term.key) <= 3 and term.kind is TermKind.WORD
    return is_short or term.key in listed("negations") or term.key in listed("directions")


def _quotations(terms: list[Term]) -> list[list[str]]:
    """Return each quoted phrase of several words, which a search takes literally."""
    runs = groupby(terms, lambda term: term.quoted)
    phrases = ([term.key for term in run] for quoted, run in runs if quoted)
    return sorted(phrase for phrase in phrases if len(phrase) > 1)


def _numbers_moved(a: list[Term], b: list[Term]) -> bool:
    """Return True if numbers or times have left both the words before them and those after.

    Example: "2 adults 3 children" / "3 adults 2 children".
    """
    return all(_numbered(a, side) != _numbered(b, side) for side in (-1, 1))


def _numbered(terms: list[Term], side: int) -> list[tuple[str, str, str]]:
    """List each number with its unit and, if that unit has several numbers, with a neighbour.

    `side` is -1 for the neighbour before it, and 1 for the one after it.
    """
    sorts: dict[str, list[tuple[str, str]]] = {}
    padded = [_EDGE, *terms, _EDGE, _EDGE]
    for at, term in enumerate(terms, 1):
        is_version = term.kind is TermKind.IDENTIFIER and term.key.lstrip("v")[:1].isdigit()
        if is_version or term.kind in (TermKind.NUMBER, TermKind.TIME):
            has_unit = term.kind is TermKind.NUMBER and padded[at + 1].kind is TermKind.UNIT
            sort = padded[at + 1].key if has_unit else "when" if term.kind is TermKind.TIME else ""
            neighbour = padded[at - 1 if side < 0 else at + 1 + has_unit].key
            label = term.link if term.link in ("from", "to") else neighbour
            sorts.setdefault(sort, []).append((term.key, label))
    return sorted(
        (sort, number, label if len(alike) > 1 else "")
        for sort, alike in sorts.items()
        for number, label in alike
    )


def _objects(terms: list[Term]) -> dict[str, tuple[set[str], set[str]]]:
    """Map each preposition to the words directly after it, and to all the words that it governs."""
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
