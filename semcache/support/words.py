"""Formatting numbers and users' text for the terminal and for reports."""

import re

# Control characters, those that reorder or break a line, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape whatever would break a line or control a terminal."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def percent(share: float | None) -> str:
    """Return a share such as 0.125 as "12.5%", and None as a dash."""
    return "–" if share is None else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 call" or "1,200 calls"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
