"""Read Chinese numerals and dates."""

import re
from functools import cache

from semcache.semantic.guard.language import language
from semcache.semantic.guard.reading import Term, TermKind

_DIGITS = {character: value for value, character in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10_000}
_LONGEST_NUMERAL = 12
_COUNTER = "个"
NUMERALS = frozenset({*_DIGITS, *_SCALES})


def read_numbers(tokens: list[Term]) -> list[Term]:
    """Return the tokens with numerals in digits, and with each month or day as one term."""
    return _dates(_numerals(tokens))


@cache
def _date_parts() -> dict[str, str]:
    return {word: row[0] for row in language("zh").rows("date_parts") for word in row}


def _numerals(tokens: list[Term]) -> list[Term]:
    """Replace each run of numerals with a number, and drop the counter 个 after it."""
    result: list[Term] = []
    run = ""
    for token in [*tokens, Term("", "", TermKind.BREAK)]:
        if token.key in NUMERALS and len(run) < _LONGEST_NUMERAL:
            run += token.key
            continue
        if run:
            digits = _digits(run)
            result.append(Term(digits, digits, TermKind.NUMBER))
            run = ""
        is_counter = bool(result) and result[-1].kind is TermKind.NUMBER
        if not (is_counter and token.key == _COUNTER):
            result.append(token)
    return result[:-1]


def _digits(numeral: str) -> str:
    """Write a numeral in digits, as 三百二十 becomes "320". An ambiguous one stays as it is."""
    if _SCALES.keys().isdisjoint(numeral):
        return "".join(str(_DIGITS[character]) for character in numeral)
    # 一百五 is 150 and 三四十 is a range; such forms stay as written.
    if re.search("[百千万][^零十百千万]$|[^零十百千万]{2}|^[百千万]", numeral):
        return numeral
    total = digit = 0
    for character in numeral:
        if character == "万":
            total, digit = (total + digit) * _SCALES[character], 0
        elif character in _SCALES:
            total, digit = total + (digit or 1) * _SCALES[character], 0
        else:
            digit = _DIGITS[character]
    return str(total + digit)


def _dates(tokens: list[Term]) -> list[Term]:
    """Make one term each of 3月 (March) and the 5号 (5th) that follows it."""
    parts = _date_parts()
    result: list[Term] = []
    for token in tokens:
        if token.key in parts and result and result[-1].kind is TermKind.NUMBER:
            in_date = len(result) > 1 and result[-2].key.endswith("月")
            if parts[token.key] != "日" or in_date:
                text = result[-1].key + parts[token.key]
                result[-1] = Term(text, text, TermKind.TIME)
                continue
        result.append(token)
    return result
