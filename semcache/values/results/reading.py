"""Read the top level of a result in one way, whether it is an object, a dict or JSON text."""

import ast
import contextlib
import re
from enum import Enum
from itertools import islice
from typing import Any

import msgspec

from semcache.values.objects import all_fields_of

# These bound the work on a large result.
MAX_CHARACTERS = 500  # read at the start of a text
MAX_FIELDS = 100  # read of one object
MAX_DEPTH = 4  # of wrappers around a result
_MAX_LABEL = 40  # characters of a status or of a field's name
_MAX_PARSED = 16_384  # characters of JSON that are turned into objects

# Fields that hold the result proper, when there is nothing but an envelope around it.
WRAPPERS = frozenset(
    {"result", "output", "response", "data", "body", "content", "structured_content", "text"}
    | {"message", "msg", "detail", "details", "reason", "description", "stderr"}
)
# Fields that describe a reply, rather than the thing that was asked for.
_ENVELOPE = WRAPPERS | frozenset(
    {"error", "errors", "is_error", "ok", "success", "status", "status_code", "code", "type"}
    | {"meta", "metadata", "extensions", "annotations", "headers", "jsonrpc", "result_type"}
    | {"request_id", "trace_id", "retry_after", "documentation_url", "hint", "stdout", "done"}
)
_HTTP_STATUS = frozenset({"status", "status_code", "http_status", "http_status_code", "http_code"})

_THREE_DIGITS = re.compile(r"[0-9]{3}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SNAKE_CASE = re.compile(r"[a-z]+(?:_[a-z]+)*")
_OBJECT = re.compile(r"\s{0,20}\{")
_OBJECT_OR_LIST = re.compile(r"\s{0,20}[{\[]")
_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Fields(dict[str, Any]):
    """An object's top-level fields that are not None, by their names in snake case."""

    @property
    def is_envelope(self) -> bool:
        """True if every field describes the reply, and none a record such as an order."""
        return self.keys() <= _ENVELOPE

    def among(self, names: frozenset[str]) -> list[Any]:
        """Return the values of the fields that have one of these names."""
        return [self[name] for name in self.keys() & names]


def opened(result: Any) -> Any:
    """Return a result in the form that the checks read.

    Any kind of object, or JSON text of one, becomes `Fields`. Bytes become text, an enum becomes
    its value or name, and anything else stays as it is.
    """
    if isinstance(result, Fields | BaseException):
        return result
    if isinstance(result, Enum):
        result = result.value if isinstance(result.value, str | int) else result.name
    if isinstance(result, bytes | bytearray):
        result = result[:_MAX_PARSED].decode(errors="replace")
    if isinstance(result, str):
        result = _parsed(result)
    if (fields := all_fields_of(result)) is None:
        return result
    return Fields(
        (_snake_case(name[:_MAX_LABEL]), value)
        for name, value in islice(fields.items(), MAX_FIELDS)
        if isinstance(name, str) and value is not None
    )


def words(text: str) -> list[str]:
    """Split a name or a short text into lower-case words, so that "jobId" is like "job_id"."""
    return [word.lower() for word in _WORD.findall(text, 0, MAX_CHARACTERS)]


def label(value: Any) -> str:
    """Return a status in snake case, or "" if the value is no short text.

    "In Progress" and the enum member IN_PROGRESS both give "in_progress".
    """
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    return _snake_case(value) if isinstance(value, str) and len(value) <= _MAX_LABEL else ""


def http_statuses(fields: Fields) -> set[int]:
    """Return the HTTP status codes that a reply carries."""
    # In a record, a code may be anything.
    values = fields.among(_HTTP_STATUS | {"code"} if fields.is_envelope else _HTTP_STATUS)
    return {
        int(value)
        for value in values
        if isinstance(value, int) or (isinstance(value, str) and _THREE_DIGITS.fullmatch(value))
    }


def _snake_case(name: str) -> str:
    return name if _SNAKE_CASE.fullmatch(name) else "_".join(words(name))


def _parsed(text: str) -> Any:
    """Return what a text holds if it is JSON or a printed dict, and otherwise the text."""
    with contextlib.suppress(Exception):  # then it is plain text
        if len(text) > _MAX_PARSED:
            return _short_fields(text) if _OBJECT.match(text) else text
        if text.startswith(("{'", "[{'")):
            return ast.literal_eval(text)
        if _OBJECT_OR_LIST.match(text):
            return msgspec.json.decode(text)
    return text


def _short_fields(text: str) -> dict[str, Any]:
    """Return the fields of a large JSON object, with "..." for each value that is too long."""
    return {
        name: msgspec.json.decode(raw) if len(raw) <= _MAX_PARSED else "..."
        for name, raw in islice(_top_level(text).items(), MAX_FIELDS)
    }
