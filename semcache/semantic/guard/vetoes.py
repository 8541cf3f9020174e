"""Find the differences in terms that no later stage may overrule.

These are a changed number, identifier, symbol, time, unit or name, a negation, and opposites.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from semcache.reasons import Reason
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.verdict import Verdict, difference, veto

# Free rewordings add these: "at least one", "the first", "the two cities".
_SMALL_TALK_NUMBERS = frozenset({"1", "1st"})
# The kinds of term that two texts must agree on, with the code for a difference in each.
_MUST_AGREE: dict[str, Reason] = {
    TermKind.NUMBER: "number_differs",
    TermKind.IDENTIFIER: "identifier_differs",
    TermKind.SYMBOL: "symbol_differs",
    TermKind.TIME: "time_differs",
    TermKind.UNIT: "unit_differs",
}
_LOOSE_WORDS = 5  # texts that differ in this many words are loose rewordings
_LONGEST_ABBREVIATION = 4
_ORDINAL_LETTERS = "stndrh"  # those of "st", "nd", "rd" and "th"
_JOINERS = re.compile(r"(?<=\w)[-_/&'](?=\w)")


def is_loose_rewording(a: list[Term], b: list[Term]) -> bool:
    """Return True if the texts differ in so many words that one more says little.

    People who put one need in their own words add "I can't find", "yesterday" or "twice".
    """
    unshared = _missing_from(b, a) + _missing_from(a, b)
    return len({term.key for term in unshared if not term.inside}) >= _LOOSE_WORDS


def term_vetoes(
    a: list[Term], b: list[Term], rules: LanguageRules, *, is_loose: bool = False
) -> Iterator[Verdict]:
    """Yield a finding for each term that contradicts the other text, or that it can't omit.

    Examples: "sales in 2024" / "sales in 2025" and "paid invoices" / "invoices not paid". In a
    loose rewording only a contradiction is a veto, and the rest are doubts.
    """
    left, right = _missing_from(b, a), _missing_from(a, b)
    if not left and not right:
        return
    kinds = [term.kind for term in left + right if term.kind is not TermKind.WORD]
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
        negations = [term for term in ours if term.kind is TermKind.NEGATION]
        if negations and not _negates(other, theirs, rules):
            is_sure = not is_loose or _denies(text, other)
            yield _veto("negation_differs", negations, [], is_sure=is_sure)
    if left and right and TermKind.NEGATION not in kinds:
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
    """Return the first few terms as text for a verdict's detail."""
    return " ".join(term.text for term in terms[:4])


def _missing_from(other: list[Term], terms: list[Term]) -> list[Term]:
    """Return those of `terms` that `other` lacks."""
    keys = {term.key for term in other}
    return [term for term in terms if term.key not in keys]


def _names(unshared: list[Term], rules: LanguageRules) -> list[Term]:
    """Return the names among terms that the other text lacks.

    A text's first word has a capital anyway, so it counts only if it is the sole difference, as in
    "Austria population" / "Australia population".
    """
    words = [term for term in unshared if term.kind is TermKind.WORD]
    if len(unshared) == len(words) == 1 and words[0].text.istitle():
        is_common = words[0].form in ("ed", "ing") or words[0].key in rules.vocabulary
        if not is_common:
            return words
    return [term for term in words if term.named]


def _respelled(left: list[Term], right: list[Term]) -> bool:
    """Return True if two runs of terms differ only in accents, spaces or an ordinal's ending.

    Example: "the 3rd floor" / "floor 3".
    """
    if left[0].kind is TermKind.NUMBER:
        return {t.key.rstrip(_ORDINAL_LETTERS) for t in left} == {
            t.key.rstrip(_ORDINAL_LETTERS) for t in right
        }
    return left[0].kind is TermKind.WORD and _letters(left) == _letters(right)


def _letters(terms: list[Term]) -> str:
    """Return the terms' letters and digits as one lower-case word, without accents."""
    decomposed = "".join(unicodedata.normalize("NFD", term.text.lower()) for term in terms)
    return "".join(filter(str.isalnum, decomposed))


def _abbreviates(names: list[Term], text: list[Term]) -> bool:
    """Return True if one of the names may be short for words of the other text.

    Example: "jobs at FB" / "jobs at Facebook".
    """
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
    """Return True if a word starts with the first of the letters, and has the rest in order."""
    remaining = iter(word)
    return word[0] == letters[0] and all(letter in remaining for letter in letters)


def _cannot_be_added(
    added: list[Term], others: list[Term], text: list[Term], rules: LanguageRules
) -> bool:
    """Return True if a number, time, symbol or identifier that one text adds changes the request.

    Example: "hotels in Rome" / "4 star hotels in Rome". The `added` terms are of one kind. `text`
    is the other text, and `others` are the terms that only it has.
    """
    if not added or added[0].kind is TermKind.UNIT:
        return False
    if added[0].kind is TermKind.TIME:
        return any(term.key not in rules.vague_times for term in added)
    spelled_out = {term.key.rstrip(_ORDINAL_LETTERS) for term in others}
    if added[0].kind is TermKind.NUMBER:
        # Without rules, the other text may hold the number as a word.
        if not rules.data and others:
            return False
        keys = (term.key for term in added if term.key not in _SMALL_TALK_NUMBERS)
        return any(key.rstrip(_ORDINAL_LETTERS) not in spelled_out for key in keys)
    if added[0].kind is TermKind.SYMBOL:
        return any(term.key not in ("/", "-", "_") for term in added)
    # "first_name" is the other text's "first name".
    letters = "".join(term.text for term in text if term.kind is not TermKind.IDENTIFIER).lower()
    return any(_JOINERS.sub("", term.key).lower() not in letters for term in added[:20])


def _negates(terms: list[Term], unmatched: list[Term], rules: LanguageRules) -> bool:
    """Return True if the other text may say "not" in another way.

    Example: "invoices not paid" / "unpaid invoices".
    """
    if any(term.kind is TermKind.NEGATION for term in terms):
        return True
    prefixes = tuple(rules.negative_prefixes - {"in", "de", "im"})
    return any(t.key in rules.implied_negations or t.key.startswith(prefixes) for t in unmatched)


def _denies(terms: list[Term], other: list[Term]) -> bool:
    """Return True if a negation stands before a word that the other text has too."""
    keys = {term.key for term in other}
    return any(
        term.kind is TermKind.NEGATION and after.key in keys for term, after in pairwise(terms)
    )


def _opposites(
    left: list[Term], right: list[Term], rules: LanguageRules, is_loose: bool
) -> Iterator[Verdict]:
    """Yield a finding for each term whose opposite the other text has.

    Examples: "highest score" / "lowest score" and "locked accounts" / "unlocked accounts".
    """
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
