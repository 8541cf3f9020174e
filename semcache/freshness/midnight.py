"""Recognising a call that mentions a relative date, whose entry must end at midnight.

`weather(day="today")` has the same arguments tomorrow, but asks for something else.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, time, timedelta, tzinfo
from enum import Enum
from typing import Any

from pydantic import BaseModel

_DAYS = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_SPANS = (
    "(?:morning|afternoon|evening|night|day|date|weekend|week|fortnight|month|quarter|year|season"
    "|spring|summer|autumn|fall|winter|january|february|march|april|may|june|july|august"
    "|september|october|november|december)s?"
)
_FEW = "one|two|three|four|five|six|seven|eight|nine|ten"
_GAP = r"[\W_]{0,3}"  # as in "last_week" and "thisWeek"
# A word too many costs only the hits after midnight, so this errs on that side.
_WORDS = (
    *("to-?days?", "toni(?:ght|te)", "tomorrows?", "tmrw", "yesterdays?", "overnight", "now"),
    *("currently", "ago", "[wmqy]td", "to[ _-]date", "curdate", "getdate", "sysdate", "weekend"),
    "(?:this|next|last|past|previous|prev|current|coming|upcoming"
    rf"|(?:with)?in(?= (?:\d|an? |{_FEW})))"
    rf"{_GAP}(?:(?:[^\W_]{{1,12}}+[\W_]{{1,3}}+|\d{{1,4}}+){{0,2}}?{_SPANS}|\d{{1,3}}[dwmy])",
    *(f"{_DAYS}s?", "eo[dwm]", f"(?:end|start|beginning|rest){_GAP}of{_GAP}(?:the{_GAP})?{_SPANS}"),
    *("heute", "morgen", "übermorgen", "gestern", "aujourd.hui", "demain", "hier", "hoy", "mañana"),
    *("ayer", "hoje", "amanhã", "ontem", "oggi", "domani", "ieri", "vandaag", "gisteren"),
    *("сегодня", "завтра", "вчера"),
)
# A word may start after a non-letter or, as in camelCase, at a capital. CJK words need no boundary.
_RELATIVE = re.compile(
    rf"(?:(?<![^\W\d_])|(?-i:(?<=[a-z])(?=[A-Z])))(?:{'|'.join(_WORDS)})(?![^\W\d_])"
    "|[今明昨前后後][天日晚早夜年]|[这這本上下今来先][个個]?(?:周|週|星期|礼拜|月|季)|去年|现在"
    "|(?:周|星期|礼拜)[一二三四五六日天末]|오늘|내일|어제",
    re.IGNORECASE,
)
_DAY = 86_400
# The offsets of the world's time zones, in hours, in summer and in winter.
_UTC_OFFSETS = (
    *range(-12, 15),
    *(-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 6.5, 9.5, 10.5),
    *(5.75, 8.75, 12.75, 13.75),
)


def is_relative(arguments: Mapping[str, Any]) -> bool:
    """Return True if any text in these arguments says "today", "next week" or the like."""
    return any(map(_RELATIVE.search, _texts(arguments, 0)))


def after(moment: float, zone: tzinfo | None) -> float:
    """Return the first midnight after a moment. With no zone, it is the first in any zone."""
    if zone is None:
        shifts = (hours * 3600 for hours in _UTC_OFFSETS)
        return min(((moment + shift) // _DAY + 1) * _DAY - shift for shift in shifts)
    day = datetime.fromtimestamp(moment, zone).date() + timedelta(days=1)
    return datetime.combine(day, time(), zone).timestamp()


def _texts(value: Any, depth: int) -> Iterator[str]:
    """Yield every string in a value, at any depth."""
    if isinstance(value, Enum):
        value = (value.name, value.value)
    elif isinstance(value, BaseModel):
        value = dict(value)
    elif fields := getattr(type(value), "__dataclass_fields__", None):
        value = [getattr(value, name, None) for name in fields]
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple | set | frozenset) and depth < 100:
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item, depth + 1)
