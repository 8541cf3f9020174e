"""Parsing and building JSON-RPC messages, and judging MCP results."""

import json
import re
from collections.abc import Collection, Hashable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from semcache.adapters import may_still_commit
from semcache.integrations.mcp.framing import MessageLine
from semcache.keys.digests import MAX_ARGUMENT_BYTES

Json = dict[str, Any]

OLDER_PROTOCOL, NEWER_PROTOCOL = "2025-11-25", "2026-07-28"
PROTOCOL_META = "io.modelcontextprotocol/protocolVersion"
LISTEN, TOOLS_CHANGED = "subscriptions/listen", "notifications/tools/list_changed"
# Keys of `_meta` that say which request this is, and not what it asks. They are not keyed.
_PER_CALL_META = frozenset(
    {
        "progressToken",
        "traceparent",
        "tracestate",
        "baggage",
        "io.modelcontextprotocol/logLevel",
        "claudecode/toolUseId",
        "vscode.requestId",
        "callId",  # this and the next two are Codex's
        "itemId",
        "x-codex-turn-metadata",
        "agent-tool-call-request-id",  # goose
    }
)

# Keys in the `data` of an error that the proxy makes about its server.
MAY_HAVE_RUN, REFUSED = "semcache/mayHaveRun", "semcache/credentialsRefused"

_REQUEST_TIMEOUT = -32001
_URL_ELICITATION_REQUIRED = -32042
_INTERNAL_ERROR = -32603

END_BYTES = 512  # at either end of a reply, in which its id is looked for
_VERSION = rb'(?:"jsonrpc" *: *"2.0" *, *)?'
_ID = rb'"id" *: *(-?\d{1,20}|"[\w .:/-]*")'
_BODY = rb'"(?:result|error)"'
_ID_FIRST = re.compile(rb"\s*{ *%b%b *, *%b%b" % (_VERSION, _ID, _VERSION, _BODY))
_BODY_FIRST = re.compile(rb"\s*{ *%b%b" % (_VERSION, _BODY))
_ID_LAST = re.compile(rb', *%b *(?:, *"jsonrpc" *: *"2.0" *)?}\s*$' % _ID)


class Unreadable(Exception):
    """Raised for a line that may be a message, but is past a limit on length, depth or digits."""


class _Slices(msgspec.Struct):
    """A message's id and result as the bytes that were sent."""

    id: msgspec.Raw
    result: msgspec.Raw = msgspec.Raw()


_slice = msgspec.json.Decoder(_Slices).decode
# Two numbers that round to the same float may still differ to a server that reads decimals.
_exact = json.JSONDecoder(parse_float=Decimal, strict=False).decode
_plain = json.JSONDecoder(strict=False).decode


def parse(line: MessageLine) -> Any:
    """Return the value of a line, or None if it isn't JSON. Raises `Unreadable`.

    It is as lenient as any peer, so that no write which a server accepts goes unnoticed.
    """
    if line.rest:
        raise Unreadable
    decode = _exact if len(line.head) <= MAX_ARGUMENT_BYTES else _plain
    try:
        return decode(line.head.decode("utf-8-sig", errors="surrogateescape"))
    except json.JSONDecodeError:
        return None
    except (RecursionError, ValueError, ArithmeticError):
        raise Unreadable from None


def as_object(value: Any) -> Json:
    """Return the value if it is a JSON object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return the value if it is a JSON array, or else an empty one."""
    return value if isinstance(value, list) else []


def as_id(value: Any) -> Hashable | None:
    """Return the value if it can be a request's id. The ids 1 and 1.0 match, but "1" differs."""
    return value if type(value) in (str, int, float, Decimal) else None


def keyed_meta(meta: Mapping[str, Any], ignored: Collection[str]) -> Json:
    """Return the part of a call's `_meta` that its result may depend on."""
    return {k: v for k, v in meta.items() if k not in _PER_CALL_META and k not in ignored}


def raw_id(request: MessageLine) -> bytes | None:
    """Return the id as the client spelled it, or None unless the request is strict JSON."""
    try:
        return bytes(_slice(request.head).id)
    except (ValueError, RecursionError):
        return None


def reply_id(start: bytes, end: bytes) -> Hashable | None:
    """Find the id of a reply that can't be parsed in its first or last bytes, or return None."""
    start, end = start[:END_BYTES], end[-END_BYTES:]
    found = _ID_FIRST.match(start) or (_BODY_FIRST.match(start) and _ID_LAST.search(end))
    return as_id(parse(MessageLine(found[1]))) if found else None


def raw_result(reply: MessageLine) -> str | None:
    """Return the result as the server spelled it, or None unless the reply is strict JSON."""
    try:
        return bytes(_slice(reply.head).result).decode()
    except (ValueError, RecursionError):
        return None


def line_of(**message: Any) -> MessageLine:
    """Build a message from its fields, such as `id`, `method` and `params`."""
    return MessageLine(json.dumps({"jsonrpc": "2.0", **message}, default=float).encode() + b"\n")


def result_line(id: bytes, result: str) -> MessageLine:
    """Build a reply from an id and a result that are both already JSON."""
    return MessageLine(b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (id, result.encode()))


def reply_line(id: bytes, reply: Json) -> MessageLine:
    """Build a reply with another reply's result or error, under this id."""
    kind = "error" if "error" in reply else "result"
    body = json.dumps(reply.get(kind), default=float)
    return MessageLine(b'{"jsonrpc":"2.0","id":%b,"%b":%b}\n' % (id, kind.encode(), body.encode()))


def error_line(id: bytes, message: str, code: int = _INTERNAL_ERROR) -> MessageLine:
    """Build an error reply. The id is already JSON."""
    error = json.dumps({"code": code, "message": message}).encode()
    return MessageLine(b'{"jsonrpc":"2.0","id":%b,"error":%b}\n' % (id, error))


def server_info(handshake: Json) -> Json:
    """Return the server's name and version from a handshake's result, on either protocol."""
    newer = as_object(handshake.get("_meta")).get("io.modelcontextprotocol/serverInfo")
    return as_object(handshake.get("serverInfo", newer))


def is_answer(result: Json) -> bool:
    """Return True if a tool's result is final and good: no error, question or task handle."""
    return (
        isinstance(result.get("content"), list)
        and not result.get("isError")
        and result.get("resultType", "complete") == "complete"
        and not result.keys() & {"task", "taskId", "inputRequests", "requestState"}
    )


def text_of(result: Mapping[str, Any]) -> str:
    """Return a result's text blocks, or else its structured value, for `cache_if` to search."""
    texts = [as_object(block).get("text") for block in as_list(result.get("content"))]
    text = "\n".join(text for text in texts if isinstance(text, str))
    if text or result.get("structuredContent") is None:
        return text
    return msgspec.json.encode(result["structuredContent"]).decode()


def content_of(result: Mapping[str, Any]) -> Any:
    """Return a result as a recording holds it: its text, unless that leaves something out."""
    blocks, structured = as_list(result.get("content")), result.get("structuredContent")
    if [as_object(block).get("type") for block in blocks] in ([], ["text"]):
        text = text_of(result)
        if structured is None or _restates(structured, text):
            return text
    return {key: result[key] for key in ("content", "structuredContent") if result.get(key)}


def _restates(structured: Any, text: str) -> bool:
    """Return True if a structured value says only what the text says.

    Servers wrap a value that is no object in an object with a single field.
    """
    values = [structured, *(structured.values() if len(as_object(structured)) == 1 else ())]
    try:
        return text in values or json.loads(text) in values
    except (ValueError, RecursionError):
        return False


def asks(reply: Json) -> bool:
    """Return True if a call stopped for the user's input, after which the client repeats it."""
    return (
        as_object(reply.get("result")).get("resultType") == "input_required"
        or as_object(reply.get("error")).get("code") == _URL_ELICITATION_REQUIRED
    )


def refused_credentials(reply: Json) -> bool:
    """Return True for the proxy's own error about an HTTP 401 or 403 from the server."""
    return REFUSED in as_object(as_object(reply.get("error")).get("data"))


def gave_up(reply: Json) -> bool:
    """Return True if a write may still commit after this reply, as it may after a time-out."""
    error, result = as_object(reply.get("error")), as_object(reply.get("result"))
    if error.get("code") == _REQUEST_TIMEOUT or MAY_HAVE_RUN in as_object(error.get("data")):
        return True
    if result.keys() & {"task", "taskId"}:  # a handle, which is followed to its end instead
        return False
    return may_still_commit({"error": error} if error else result)
