"""Give English numbers, amounts, clock times and dates one spelling each.

Then "twenty-five dollars" equals "$25", "3pm" equals "15:00", and "5 March" equals "Mar 5".
"""

import re
from decimal import Decimal
from functools import cache

from semcache.semantic.guard.language import language
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.tokens import classify, word

_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_PLAIN = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,6})?")
_SUFFIXED = re.compile(r"(-?\d+(?:[.:]\d+)?)([A-Za-z]+)")
_ORDINAL = re.compile(r"([0-9]{1,4})(?:st|nd|rd|th)")
_CLOCK = re.compile(r"([0-9]{1,2})(?::([0-5][0-9]))?")
_DAY = re.compile(r"0?([1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?")
_ISO_DATE = re.compile(r"([0-9]{4})-(0[1-9]|1[0-2])-([0-3][0-9])")
_PROSE = (TermKind.WORD, TermKind.BREAK)
_NOTHING = Term("", "", TermKind.BREAK)


class _QuantityTables:
    """The words for numbers, units and months, built once from en.toml."""

    def __init__(self) -> None:
        rules = language("en")
        self.cardinals = {word: int(row[0]) for row in rules.rows("cardinals") for word in row[1:]}
        self.ordinals = {row[1]: row[0] for row in rules.rows("ordinals")}
        self.scales = {word: int(row[0]) for row in rules.rows("scales") for word in row[1:]}
        self.money_scales = {row[1]: row[0] for row in rules.rows("money_scales")}
        self.currency_signs = {row[1]: row[0] for row in rules.rows("currency_signs")}
        self.symbols = {word: row[0] for row in rules.rows("unit_symbols") for word in row[1:]}
        self.units = {word for row in rules.rows("units") for word in row}
        self.months = [row[0] for row in rules.rows("months")]
        self.month_of = {word: row[0] for row in rules.rows("months") for word in row}
        self.labels = rules.words("number_labels")
        self.numbered = rules.words("numbered")
        self.first_words = {*self.cardinals, *self.ordinals, *self.scales, *self.month_of}
        self.first_words |= {symbol.lower() for symbol in self.symbols}


_tables = cache(_QuantityTables)


def read_quantities(tokens: list[Term]) -> list[Term]:
    """Return the tokens with every number, amount, time and date in its standard form."""
    starts = _tables().first_words
    if not [t for t in tokens if t.key in starts or t.kind not in _PROSE]:
        return tokens
    tokens = [part for token in tokens for part in split_quantity(token)]
    if not _tables().currency_signs.keys().isdisjoint([token.key for token in tokens]):
        tokens = _money_scales(tokens)
    tokens = _amounts(_numbers(tokens))
    has_month = not _tables().month_of.keys().isdisjoint([token.key for token in tokens])
    return _dates(tokens) if has_month else tokens


def _number(text: str) -> Term:
    return Term(text, text, TermKind.NUMBER)


def _key(tokens: list[Term], at: int) -> str:
    """Return the key of the token at `at`, or "" beyond either end."""
    return tokens[at].key if 0 <= at < len(tokens) else ""


def split_quantity(token: Term) -> list[Term]:
    """Split "5km", "3pm" or "2024-03-05" into its parts, and take the comma out of "1,000"."""
    tables = _tables()
    if token.kind is TermKind.NUMBER and _GROUPED.fullmatch(token.key):
        return [_number(token.key.replace(",", ""))]
    if token.kind is not TermKind.IDENTIFIER:
        return [token]
    if _ORDINAL.fullmatch(token.key):
        return [_number(token.key)]
    if date := _ISO_DATE.fullmatch(token.key):
        return [word(tables.months[int(date[2]) - 1]), _number(date[3]), _number(date[1])]
    if parts := _SUFFIXED.fullmatch(token.text):
        suffix = parts[2].lower()
        if suffix in tables.units or suffix in ("am", "pm") or parts[2] in tables.symbols:
            return [classify(parts[1]), word(parts[2])]
    return [token]


def _money_scales(tokens: list[Term]) -> list[Term]:
    """Read "$5k" as 5 thousand. With no currency, "4k" may be a screen."""
    tables = _tables()
    result: list[Term] = []
    for at, token in enumerate(tokens):
        if _key(tokens, at - 1) in tables.currency_signs:
            parts = _SUFFIXED.fullmatch(token.key)
            if parts and parts[2] in tables.money_scales:
                result += [_number(parts[1]), word(tables.money_scales[parts[2]])]
                continue
        if _key(tokens, at - 2) in tables.currency_signs and token.key in tables.money_scales:
            token = word(tables.money_scales[token.key])
        result.append(token)
    return result


def _numbers(tokens: list[Term]) -> list[Term]:
    """Write spelled-out numbers in digits: "twenty first" becomes "21st"."""
    tables = _tables()
    result: list[Term] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        if token.quoted or (token.kind in _PROSE and token.key not in tables.first_words):
            result.append(token)
            at += 1
            continue
        before = _key(result, len(result) - 1)
        end, text = _spelled_number(tokens, at)
        ordinal = tables.ordinals.get(_key(tokens, end))
        is_duration = token.key == "second" and (before in ("per", "a") or before[:1].isdigit())
        if is_duration or (end == at and not ordinal):
            result.append(token)
            at += 1
            continue
        if ordinal and (end == at or (text in ("20", "30") and len(ordinal) == 3)):
            text, end = text[:-1] + ordinal, end + 1
        if before == "a" and token.key in tables.scales:
            result.pop()
        result.append(_number(text))
        at = end
    return result


def _spelled_number(tokens: list[Term], start: int) -> tuple[int, str]:
    """Read as many words as make one number, and return where it ends and its digits.

    "Two hundred five" is 205, but "two five" is two numbers.
    """
    tables = _tables()
    total = group = Decimal(0)
    room = last_scale = 10**15  # what comes next must be smaller than these
    at = start
    if _PLAIN.fullmatch(tokens[at].key) and _key(tokens, at + 1) in tables.scales:
        group, room, at = Decimal(tokens[at].key), 0, at + 1
    while at < len(tokens):
        key, following = tokens[at].key, tables.cardinals.get(_key(tokens, at + 1))
        value, scale = tables.cardinals.get(key), tables.scales.get(key)
        if value is not None and value < room and (value or at == start):
            group += value
            room = 10 if value >= 20 else 0
        elif scale and scale < 1000 and group < 100:
            group, room = (group or Decimal(1)) * scale, 100 if scale == 100 else 0
        elif scale and 1000 <= scale < last_scale:
            total += (group or Decimal(1)) * scale
            group, room, last_scale = Decimal(0), 100, scale
        elif key == "point" and at > start and following is not None:
            end, decimals = _decimals(tokens, at)
            if decimals.count(".") > 1 or group % 1 or _key(tokens, end) not in tables.scales:
                return end, f"{(total + group).normalize():f}{decimals}"
            group, room, at = group + Decimal(decimals), 0, end - 1
        elif not (key == "and" and at > start and room == 100 and following):
            break
        at += 1
    return at, f"{(total + group).normalize():f}"


def _decimals(tokens: list[Term], at: int) -> tuple[int, str]:
    """Read "point one four" as .14, and the "point two point ten" of a version as .2.10."""
    cardinals = _tables().cardinals
    parts: list[str] = []
    while _key(tokens, at) == "point" and _key(tokens, at + 1) in cardinals:
        parts.append(".")
        at, last = at + 1, 0
        while (value := cardinals.get(_key(tokens, at))) is not None:
            if last >= 20 and 0 < value < 10:
                parts[-1] = str(last + value)
            elif parts[-1] == "." or max(last, value) < 10:
                parts.append(str(value))
            else:
                break
            at, last = at + 1, value
    return at, "".join(parts)


def _amounts(tokens: list[Term]) -> list[Term]:
    """Put units after their numbers, and drop labels such as the "#" of "order #12"."""
    tables = _tables()
    result: list[Term] = []
    for token in tokens:
        last = result[-1] if result else _NOTHING
        if token.kind is TermKind.NUMBER and last.key in tables.currency_signs:
            amount = _number(token.key.removesuffix(".00"))
            result[-1:] = [amount, word(tables.currency_signs[last.key])]
        elif (
            token.key in ("am", "pm")
            and (clock := _CLOCK.fullmatch(last.key))
            and int(clock[1]) <= 12
        ):
            hour = int(clock[1]) % 12 + 12 * (token.key == "pm")
            text = f"{hour}:{clock[2] or '00'}"
            result[-1] = Term(text, text, TermKind.TIME)
        elif token.kind is TermKind.IDENTIFIER and _CLOCK.fullmatch(token.key):
            text = token.key.removeprefix("0") if len(token.key) == 5 else token.key
            result.append(Term(text, text, TermKind.TIME))
        elif token.text in tables.symbols and (
            last.kind is TermKind.NUMBER or _is_unit(token, result)
        ):
            result += map(word, tables.symbols[token.text].split())
        elif token.kind in (TermKind.NUMBER, TermKind.IDENTIFIER) and any(
            map(str.isdigit, token.key)
        ):
            if last.key == "." and _key(result, len(result) - 2) == "no":
                del result[-2:]
            elif last.key == "no" and _key(result, len(result) - 2) in tables.numbered:
                result.pop()
            while _key(result, len(result) - 1) in tables.labels and len(result) > 1:
                result.pop()
            result.append(token)
        else:
            result.append(token)
    return result


def _is_unit(token: Term, before: list[Term]) -> bool:
    """Return True if a short symbol with no number before it is a unit, as the C of "70 F to C"."""
    has_amount = any(earlier.kind is TermKind.NUMBER for earlier in before[-4:])
    previous = _key(before, len(before) - 1)
    is_clear = len(token.text) > 1 and not token.text.islower()
    return (
        is_clear
        or previous in ("°", "degrees", "sq", "square")
        or (has_amount and previous in ("to", "in"))
    )


def _dates(tokens: list[Term]) -> list[Term]:
    """Read "5 March", "the 5th of March" and "Mar 5" as one term."""
    tables = _tables()
    result: list[Term] = []
    at = 0
    while at < len(tokens):
        token, month = tokens[at], tables.month_of.get(tokens[at].key)
        at += 1
        if month is None:
            result.append(token)
            continue
        ahead = at + (_key(tokens, at) in ("the", "."))
        behind = len(result) - 1 - (_key(result, len(result) - 1) == "of")
        if day := _DAY.fullmatch(_key(tokens, ahead)):
            at = ahead + 1
        elif day := _DAY.fullmatch(_key(result, behind)):
            del result[behind:]
        elif token.key == "may" and _is_modal(token, result, _key(tokens, at)):
            result.append(word("can"))
            continue
        elif token.key != month and not _is_dated(_key(result, len(result) - 1), _key(tokens, at)):
            result.append(token)  # Jan may be a person
            continue
        text = f"{month} {day[1]}" if day else month
        result.append(Term(text, text, TermKind.TIME))
        at += _key(tokens, at) == "," and _key(tokens, at + 1).isdigit()
    return result


def _is_modal(may: Term, before: list[Term], after: str) -> bool:
    """Return True if "may" is the verb, as in "may I cancel", and not the month."""
    follows_link = _key(before, len(before) - 1) in (*language("en").links, "last", "next", "this")
    is_bare = may.text == "may" and after.isalpha() and not follows_link
    return is_bare or after in ("i", "we", "be", "have")


def _is_dated(before: str, after: str) -> bool:
    """Return True if the words around a short form such as "Jan" show it to be a month."""
    return after.isdigit() or before in ("in", "during", "since", "until", "last", "next")
