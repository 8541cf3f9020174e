"""Defines one recorded tool call, and reads the fields that every kind of log shares."""

import contextlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from semcache.errors import InputError

_LATEST = 1e11  # the year 5138 in seconds, and 1973 in milliseconds
# Other logs' keys for the caller, at the top of a line or in its metadata.
_OTHER_KEYS = {
    "tenant": ("tenant_id", "tenantId"),
    "user": ("user_id", "userId", "safety_identifier"),
    "session": ("session_id", "sessionId", "conversation_id"),
}


@dataclass(slots=True)
class Record:
    """One tool call in a trace, whatever format it came in."""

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
    namespace: str | None = None  # the group or MCP server that the model named with the tool
    relevant: tuple[str, ...] | None = None  # a label: the ids of the items that answer the call
    answer: str | None = None  # a label: text that a useful result holds
    file: str = ""
    unit: str = "line"  # what `line` counts: in a file that is one document, calls


def context_of(line: dict[str, Any]) -> dict[str, Any]:
    """Return a line's `tenant`, `user`, `session` and `time`."""
    who = {key: _name(key, line.get(key)) or _named_otherwise(key, line) for key in _OTHER_KEYS}
    return {**who, "time": _seconds(line.get("time"))}


def _named_otherwise(key: str, line: dict[str, Any]) -> str | None:
    """Find a caller under another log's key. A value that is no name is passed over."""
    for fields in line, table(line.get("metadata")):
        value = first(fields, key, *_OTHER_KEYS[key])
        if type(value) in (str, int):
            return _name(key, value)
    return None


def labels_of(line: dict[str, Any]) -> dict[str, Any]:
    """Return a line's labels, which say what would make a search's result useful.

    An empty `relevant` says that no item would.
    """
    ids = line.get("relevant")
    if ids is not None:
        if not isinstance(ids, list) or any(type(item) not in (str, int) for item in ids):
            raise InputError(
                f"'relevant' must be a list of item ids (text or whole numbers), not {ids!r:.60}"
            )
        ids = tuple(map(str, ids))
    return {"relevant": ids, "answer": _name("answer", line.get("answer"))}


def first(fields: Mapping[str, Any], *keys: str) -> Any:
    """Return the value of the first key that has one. Each exporter has its own spelling."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def table(value: Any) -> dict[str, Any]:
    """Return a JSON object as a dict, also from its text. Anything else gives an empty one."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[dict[str, Any]]:
    """Return the JSON objects in a list. Anything else has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def parsed(value: Any) -> Any:
    """Parse a text that holds JSON, again if it was encoded twice. Leave other values alone."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except ValueError:
            break
    return value


def moment(value: Any) -> float | None:
    """Convert an exporter's time to seconds. A number's size tells its unit."""
    match value:
        case None | "":
            return None
        case [int(whole), int(nanoseconds)]:
            return whole + nanoseconds / 1e9
    seconds = _number(value)
    while seconds > _LATEST:
        seconds /= 1000
    return seconds


def arguments_of(value: Any) -> dict[str, Any] | None:
    """Return arguments as a dict, also from the JSON text that models send, or else None."""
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
    if (seconds := _number(value)) > _LATEST:  # read as seconds, every entry would expire at once
        raise InputError(f"'time' must be in seconds, and {value!r:.60} looks like a finer unit")
    return seconds


def _number(value: Any) -> float:
    """Convert a number, its text or an ISO 8601 time to a float."""
    seconds = math.nan
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, str) and "-" in value[1:]:
            when = datetime.fromisoformat(value.strip().removesuffix(" UTC"))
            return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
        if type(value) in (int, float, str):
            seconds = float(value)
    if not math.isfinite(seconds):
        raise InputError(
            f"'time' must be a number of seconds or an ISO 8601 time, not {value!r:.60}"
        )
    return seconds
