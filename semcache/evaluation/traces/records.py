"""One recorded tool call, and the fields that every kind of log shares."""

import contextlib
import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from semcache.errors import InputError

_LATEST = 1e11  # the year 5138 in seconds, and 1973 in milliseconds


@dataclass(slots=True)
class Record:
    line: int
    tool: str
    args: dict[str, Any]
    result: Any = None
    error: bool = False
    answered: bool = True  # a conversation may break off before a call's result
    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    time: float | None = None
    duration: float | None = None  # seconds
    hit: bool = False  # a cache answered, so the result is no evidence of what the tool would say
    hashed: bool = False  # `result` is only a hash of the result
    vary: str | None = None  # a hash of the session's `vary`
    annotations: dict[str, Any] | None = None  # an MCP server's hints, such as readOnlyHint
    file: str = ""


def context_of(line: dict[str, Any]) -> dict[str, Any]:
    """Who called and when."""
    who = {key: _name(key, line.get(key)) for key in ("tenant", "user", "session")}
    return {**who, "time": _seconds(line.get("time"))}


def arguments_of(value: Any) -> dict[str, Any] | None:
    """Arguments as an object, or as the JSON text that models send. None if they are neither."""
    if isinstance(value, str):
        try:
            value = json.loads(value or "{}")
        except ValueError:
            return None
    return {} if value is None else value if isinstance(value, dict) else None


def _name(key: str, value: Any) -> str | None:
    if value is not None and type(value) not in (str, int):
        raise InputError(f"{key!r} must be text or a whole number, not {value!r:.60}")
    return None if value is None or not str(value).strip() else str(value)


def _seconds(value: Any) -> float | None:
    if value is None:
        return None
    seconds = math.nan
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, str) and "-" in value[1:]:
            moment = datetime.fromisoformat(value.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if type(value) in (int, float, str):
            seconds = float(value)
    if not math.isfinite(seconds):
        raise InputError(
            f"'time' must be a number of seconds or an ISO 8601 time, not {value!r:.60}"
        )
    if seconds > _LATEST:  # read as seconds, every entry would expire at once
        raise InputError(f"'time' must be in seconds, and {value!r:.60} looks like a finer unit")
    return seconds
