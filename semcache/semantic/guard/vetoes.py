"""Differences in the terms that no later stage may overrule."""

import re
import unicodedata
from collections.abc import Iterator

from semcache.semantic.guard.language import Language
from semcache.semantic.guard.reading import Kind, Term
from semcache.semantic.guard.verdict import Verdict, difference

# Free rewordings add these: "at least one", "the first", "the two cities".
_SMALL_TALK_NUMBERS = frozenset({"1", "1st"})
_JOINERS = re.compile(r"(?<=\w)[-_/&'](?=\w)")


def term_vetoes(a: list[Term], b: list[Term], rules: Language) -> Iterator[Verdict]:
    left, right = _missing_from(b, a), _missing_from(a, b)
    if not left and not right:
        return
    kinds = [term.kind for term in left + right if term.kind is not Kind.WORD]
    for kind in (Kind.NUMBER, Kind.IDENTIFIER, Kind.SYMBOL, Kind.TIME, Kind.UNIT):
        if kind not in kinds:
            continue
        ours = [term for term in left if term.kind is kind]
        theirs = [term for term in right if term.kind is kind]
        if (ours and theirs and not _respelled(ours, theirs)) or (
            _cannot_be_added(ours, right, b, rules) or _cannot_be_added(theirs, left, a, rules)
        ):
            yield _veto(f"{kind}_differs", ours, theirs)
    for ours, theirs, other in ((left, right, b), (right, left, a)):
        negations = [term for term in ours if term.kind is Kind.NEGATION]
        if negations and not _negates(other, theirs, rules):
            yield _veto("negation_differs", negations, [])
    if left and right and Kind.NEGATION not in kinds:
        yield from _opposites(left, right, rules)
        yield from _opposites(right, left, rules)
    ours, theirs = _names(left), _names(right)
    if (
        ours
        and theirs
        and not _respelled(ours, theirs)
        and not _abbreviated(ours[:20], theirs[:20])
    ):
        yield _veto("name_differs", ours, theirs)


def _veto(reason: str, left: list[Term], right: list[Term]) -> Verdict:
    return Verdict("different", reason, difference(shown(left), shown(right)))


def shown(terms: list[Term]) -> str:
    return " ".join(term.text for term in terms[:4])


def _missing_from(other: list[Term], terms: list[Term]) -> list[Term]:
    keys = {term.key for term in other}
    return [term for term in terms if term.key not in keys]


def _names(terms: list[Term]) -> list[Term]:
    return [term for term in terms if term.named and term.kind is Kind.WORD]


def _respelled(left: list[Term], right: list[Term]) -> bool:
    """Tell whether the sides are "Face Book" and "Facebook", or "3rd" and "3"."""
    if left[0].kind is Kind.NUMBER:
        return {t.key.rstrip("stndrh") for t in left} == {t.key.rstrip("stndrh") for t in right}
    return left[0].kind is Kind.WORD and _letters(left) == _letters(right)


def _letters(terms: list[Term]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", term.text.lower()) for term in terms)
    return "".join(filter(str.isalnum, decomposed))


def _abbreviated(left: list[Term], right: list[Term]) -> bool:
    for short, long in ((left, right), (right, left)):
        initials = "".join(term.key[:1] for term in long)
        if any(len(term.key) > 1 and term.key in initials for term in short):
            return True
    return False


def _cannot_be_added(
    added: list[Term], others: list[Term], text: list[Term], rules: Language
) -> bool:
    """Tell whether terms with no counterpart of their kind change what is asked."""
    if not added or added[0].kind is Kind.UNIT:
        return False
    if added[0].kind is Kind.TIME:
        return any(term.key not in rules.vague_times for term in added)
    spelled_out = {term.key.rstrip("stndrh") for term in others}
    if added[0].kind is Kind.NUMBER:
        # Without rules, the other text may hold the number as a word.
        if not rules.data and others:
            return False
        keys = (term.key for term in added if term.key not in _SMALL_TALK_NUMBERS)
        return any(key.rstrip("stndrh") not in spelled_out for key in keys)
    if added[0].kind is Kind.SYMBOL:
        return any(term.key not in ("/", "-", "_") for term in added)
    # "first_name" is the other text's "first name".
    letters = "".join(term.text for term in text if term.kind is not Kind.IDENTIFIER).lower()
    return any(_JOINERS.sub("", term.key).lower() not in letters for term in added[:20])


def _negates(terms: list[Term], unmatched: list[Term], rules: Language) -> bool:
    """Tell whether a text may say "not" in another way, as "unpaid" and "lacks" do."""
    if any(term.kind is Kind.NEGATION for term in terms):
        return True
    prefixes = tuple(rules.negative_prefixes - {"in", "de", "im"})
    return any(t.key in rules.implied_negations or t.key.startswith(prefixes) for t in unmatched)


def _opposites(left: list[Term], right: list[Term], rules: Language) -> Iterator[Verdict]:
    by_key = {term.key: term for term in right}
    by_contrast = {group: term for term in right for group in rules.contrasts.get(term.key, ())}
    for term in left:
        for group in rules.contrasts.get(term.key, ()):
            if group in by_contrast:
                yield _veto("opposites", [term], [by_contrast[group]])
        spelling = term.text.lower()
        for prefix in filter(spelling.startswith, rules.negative_prefixes):
            positive = by_key.get(rules.key(spelling.removeprefix(prefix)))
            if positive and len(positive.key) > 2:
                yield _veto("negation_differs", [term], [positive])
