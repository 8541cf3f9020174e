"""Differences in the terms that no later stage may overrule."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from semcache.reasons import Reason
from semcache.semantic.guard.language import Language
from semcache.semantic.guard.reading import Kind, Term
from semcache.semantic.guard.verdict import Verdict, difference, veto

# Free rewordings add these: "at least one", "the first", "the two cities".
_SMALL_TALK_NUMBERS = frozenset({"1", "1st"})
# The kinds of term that two texts must agree on, with the code for a difference in each.
_MUST_AGREE: dict[str, Reason] = {
    Kind.NUMBER: "number_differs",
    Kind.IDENTIFIER: "identifier_differs",
    Kind.SYMBOL: "symbol_differs",
    Kind.TIME: "time_differs",
    Kind.UNIT: "unit_differs",
}
_LOOSE_WORDS = 5
_LONGEST_ABBREVIATION = 4
_JOINERS = re.compile(r"(?<=\w)[-_/&'](?=\w)")


def is_loose_rewording(a: list[Term], b: list[Term]) -> bool:
    """Tell whether the texts differ in so many words that one more says little.

    People who put one need in their own words add "I can't find", "yesterday" or "twice".
    """
    unshared = _missing_from(b, a) + _missing_from(a, b)
    return len({term.key for term in unshared if not term.inside}) >= _LOOSE_WORDS


def term_vetoes(
    a: list[Term], b: list[Term], rules: Language, *, is_loose: bool = False
) -> Iterator[Verdict]:
    """Find the terms that contradict the other text, or that it can't do without.

    In a loose rewording only a contradiction is a veto, and the rest are doubts.
    """
    left, right = _missing_from(b, a), _missing_from(a, b)
    if not left and not right:
        return
    kinds = [term.kind for term in left + right if term.kind is not Kind.WORD]
    for kind, reason in _MUST_AGREE.items():
        if kind not in kinds:
            continue
        ours = [term for term in left if term.kind is kind]
        theirs = [term for term in right if term.kind is kind]
        if ours and theirs and not _respelled(ours, theirs):
            yield _veto(reason, ours, theirs)
        elif _cannot_be_added(ours, right, b, rules) or _cannot_be_added(theirs, left, a, rules):
            yield _veto(reason, ours, theirs, is_sure=not is_loose)
    for text, ours, other, theirs in ((a, left, b, right), (b, right, a, left)):
        negations = [term for term in ours if term.kind is Kind.NEGATION]
        if negations and not _negates(other, theirs, rules):
            is_sure = not is_loose or _denies(text, other)
            yield _veto("negation_differs", negations, [], is_sure=is_sure)
    if left and right and Kind.NEGATION not in kinds:
        yield from _opposites(left, right, rules, is_loose)
        yield from _opposites(right, left, rules, is_loose)
    ours, theirs = _names(left, rules), _names(right, rules)
    if (
        ours
        and theirs
        and not _respelled(ours, theirs)
        and not _abbreviates(ours[:20], b[:50])
        and not _abbreviates(theirs[:20], a[:50])
    ):
        yield _veto("name_differs", ours, theirs)


def _veto(reason: Reason, left: list[Term], right: list[Term], *, is_sure: bool = True) -> Verdict:
    return veto(reason, difference(shown(left), shown(right)), is_sure=is_sure)


def shown(terms: list[Term]) -> str:
    return " ".join(term.text for term in terms[:4])


def _missing_from(other: list[Term], terms: list[Term]) -> list[Term]:
    keys = {term.key for term in other}
    return [term for term in terms if term.key not in keys]


def _names(unshared: list[Term], rules: Language) -> list[Term]:
    """A text's first word has a capital anyway, so it counts only as the sole difference."""
    words = [term for term in unshared if term.kind is Kind.WORD]
    if len(unshared) == len(words) == 1 and words[0].text.istitle():
        is_common = words[0].form in ("ed", "ing") or words[0].key in rules.vocabulary
        if not is_common:
            return words
    return [term for term in words if term.named]


def _respelled(left: list[Term], right: list[Term]) -> bool:
    """Tell whether the sides are "Face Book" and "Facebook", or "3rd" and "3"."""
    if left[0].kind is Kind.NUMBER:
        return {t.key.rstrip("stndrh") for t in left} == {t.key.rstrip("stndrh") for t in right}
    return left[0].kind is Kind.WORD and _letters(left) == _letters(right)


def _letters(terms: list[Term]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", term.text.lower()) for term in terms)
    return "".join(filter(str.isalnum, decomposed))


def _abbreviates(names: list[Term], text: list[Term]) -> bool:
    """Tell whether a name may be short for words of a text, as GD and FB may."""
    initials = "".join(term.key[:1] for term in text if term.named)
    in_full = [term.text.lower() for term in text if term.named and not term.text.isupper()]
    for name in names:
        if len(name.key) > 1 and name.key in initials:
            return True
        is_short = 1 < len(name.key) <= _LONGEST_ABBREVIATION and name.text.isupper()
        if is_short and any(_has_letters(word, name.key) for word in in_full):
            return True
    return False


def _has_letters(word: str, letters: str) -> bool:
    """Tell whether a word starts with the first of the letters, and has the rest in order."""
    remaining = iter(word)
    return word[0] == letters[0] and all(letter in remaining for letter in letters)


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


def _denies(terms: list[Term], other: list[Term]) -> bool:
    """Tell whether a negation stands before a word that the other text has too."""
    keys = {term.key for term in other}
    return any(term.kind is Kind.NEGATION and after.key in keys for term, after in pairwise(terms))


def _opposites(
    left: list[Term], right: list[Term], rules: Language, is_loose: bool
) -> Iterator[Verdict]:
    by_key = {term.key: term for term in right}
    by_contrast = {group: term for term in right for group in rules.contrasts.get(term.key, ())}
    for term in left:
        for group in rules.contrasts.get(term.key, ()):
            if other := by_contrast.get(group):
                # One need can be asked with "why" or "when", and with "can" or "must".
                is_framing = is_loose and not rules.questions.isdisjoint((term.key, other.key))
                yield _veto("opposites", [term], [other], is_sure=not is_framing)
        spelling = term.text.lower()
        for prefix in filter(spelling.startswith, rules.negative_prefixes):
            positive = by_key.get(rules.key(spelling.removeprefix(prefix)))
            if positive and len(positive.key) > 2:
                yield _veto("negation_differs", [term], [positive])
