"""Finds the tool calls and results in one message of a conversation.

It knows the messages of OpenAI, Anthropic, LangChain, Pydantic AI and OpenTelemetry's GenAI.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from semcache.errors import InputError
from semcache.evaluation.traces.records import arguments_of, first, moment, objects, table

_ROLES = {"human": "user", "ai": "assistant", "request": "user", "response": "assistant"}
_LANGCHAIN = {"human", "ai", "tool", "function", "system", "chat"}
_OTHER_ITEMS = {"message", "reasoning", "item_reference", "compaction", "mcp_list_tools"}
# OpenAI's own tools that the application runs. Hosted ones, as web search, never meet the cache.
_LOCAL_CALLS = {"shell_call", "local_shell_call", "apply_patch_call", "computer_call"}
_OUTPUTS = {f"{call}_output" for call in ("function_call", "custom_tool_call", *_LOCAL_CALLS)}


class LoggedCall(NamedTuple):
    """A model's request to call a tool."""

    id: str
    name: str
    args: dict[str, Any] | None  # None if the model's were malformed, which failed the call
    time: float | None = None
    namespace: str | None = None


class LoggedResult(NamedTuple):
    """A tool's reply to the call with this `id`."""

    id: str
    content: Any
    failed: bool = False
    time: float | None = None


class LoggedText(NamedTuple):
    """Something that the user or the model said."""

    role: str
    text: str


MessagePart = LoggedCall | LoggedResult | LoggedText


def is_message(item: Any) -> bool:
    """Return True if a JSON value is a message, or an item of OpenAI's Responses API."""
    if not isinstance(item, dict):
        return False
    kind = str(item.get("type"))
    return (
        bool(role_of(unwrapped(item)))
        or kind in _OTHER_ITEMS
        or kind.endswith(("_call", "_output"))
    )


def unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a message that LangChain saved, by `dumps` or `messages_to_dict`."""
    match message:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            return {**fields, "type": name}
        case {"type": str(name), "data": dict(fields)}:
            return {**fields, "type": name}
    return message


def role_of(message: dict[str, Any]) -> str:
    """Return a message's role in OpenAI's terms, such as "user" or "tool", or "" for none."""
    kind = str(message.get("type")).lower().removesuffix("chunk").removesuffix("message")
    if "role" in message:
        role = str(message["role"])
    elif "parts" in message:
        role = str(message.get("kind", ""))
    else:
        role = kind if kind in _LANGCHAIN and message.keys() & {"content", "tool_calls"} else ""
    return _ROLES.get(role, role)


def parts_of(message: Any) -> list[MessagePart]:
    """Return the calls, results and texts in a message."""
    if isinstance(message, list):  # LangChain's (role, text)
        return []
    if not isinstance(message, dict):
        raise InputError(f"a message must be an object, not {message!r:.60}")
    message = unwrapped(message)
    try:
        calls, found = list(_listed_calls(message)), list(_in_message(message))
    except (AttributeError, KeyError, TypeError):
        raise InputError("a tool call or result lacks its name or id") from None
    # LangChain lists the calls, and keeps the provider's blocks for them too.
    namespaces = {part.id: part.namespace for part in found if isinstance(part, LoggedCall)}
    calls = [call._replace(namespace=namespaces.get(call.id)) for call in calls]
    listed = {call.id for call in calls}
    return [
        part for part in found if not (isinstance(part, LoggedCall) and part.id in listed)
    ] + calls


def text_of(content: Any) -> Any:
    """Return a result's content in one form: a lone text block means the same as its text."""
    match content:
        case [{"text": str(text)} as block] if str(block.get("type", "text")).endswith("text"):
            return text
        case [{"type": str()}, *_]:  # a marker of prompt caching is no part of the result
            return [_unmarked(block) for block in content]
    return content


def _unmarked(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    return {key: value for key, value in block.items() if key != "cache_control"}


def _call(call_id: Any, name: Any, given: Any, time: Any = None) -> LoggedCall:
    if not isinstance(name, str) or not name:
        raise InputError(f"a tool call's name must be text, not {name!r:.60}")
    return LoggedCall(str(call_id), name, arguments_of(given), moment(time))


def _listed_calls(message: dict[str, Any]) -> Iterator[LoggedCall]:
    """Yield the calls that stand beside a message's content, as in `tool_calls`."""
    extra = table(message.get("additional_kwargs"))
    listed = [*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())]
    for call in listed or extra.get("tool_calls") or ():
        if custom := call.get("custom"):
            yield _call(call["id"], custom["name"], {"input": custom.get("input")})
        elif function := call.get("function"):
            yield _call(call["id"], function["name"], function.get("arguments"))
        elif call["name"] is not None or "error" not in call:  # a model may fail to name one
            yield _call(call["id"], call["name"], first(call, "args", "arguments"))
    if not listed and (call := message.get("function_call") or extra.get("function_call")):
        yield _call(call["name"], call["name"], call.get("arguments"))


def _in_message(message: dict[str, Any]) -> Iterator[MessagePart]:
    """Yield the parts in a message's content."""
    role, content = role_of(message), first(message, "content", "parts")
    if role == "tool" and "parts" not in message:
        yield LoggedResult(str(message["tool_call_id"]), content, message.get("status") == "error")
    elif role == "function":
        yield LoggedResult(str(message["name"]), content)
    elif not role:
        yield from _in_block(message, role)
    elif isinstance(content, str):
        yield LoggedText(role, content)
    else:
        for block in objects(content):
            if "part_kind" in block:
                yield from _in_pydantic_part(block, message.get("timestamp"))
            else:
                yield from _in_block(block, role)


def _in_block(block: dict[str, Any], role: str) -> Iterator[MessagePart]:
    """Yield the parts in one content block, with each call's namespace."""
    namespace = first(block, "namespace", "server_label", "server_name")
    for part in _block_parts(block, role):
        # OpenAI gives a tool that is loaded late its own name as a namespace.
        if isinstance(part, LoggedCall) and namespace and namespace != part.name:
            yield part._replace(namespace=str(namespace))
        else:
            yield part


def _block_parts(block: dict[str, Any], role: str) -> Iterator[MessagePart]:
    match kind := str(block.get("type")):
        case "text" | "input_text" | "output_text":
            yield LoggedText(role, str(first(block, "text", "content")))
        case "function_call":
            yield _call(block["call_id"], block["name"], block.get("arguments"))
        case "custom_tool_call":
            yield _call(block["call_id"], block["name"], {"input": block.get("input")})
        case "mcp_call":
            yield _call(block["id"], block["name"], block.get("arguments"))
            yield LoggedResult(str(block["id"]), block.get("output"), bool(block.get("error")))
        case "tool_use" | "mcp_tool_use" | "tool_call":
            yield _call(block.get("id"), block["name"], first(block, "input", "arguments", "args"))
        case "tool_result" | "mcp_tool_result":
            yield LoggedResult(
                str(block["tool_use_id"]), block.get("content"), bool(block.get("is_error"))
            )
        case "tool_call_response":
            yield LoggedResult(str(block.get("id")), first(block, "response", "result"))
        case _ if kind in _LOCAL_CALLS:
            given = first(block, "action", "operation")
            yield _call(block["call_id"], kind.removesuffix("_call"), given)
        case _ if kind in _OUTPUTS:
            call_id = block.get("call_id") or block["id"]
            yield LoggedResult(str(call_id), block.get("output"), block.get("status") == "failed")


def _in_pydantic_part(part: dict[str, Any], time: Any) -> Iterator[MessagePart]:
    """Yield what one part of a Pydantic AI message holds."""
    call_id = str(first(part, "tool_call_id", "tool_name"))
    match kind := part["part_kind"]:
        case "user-prompt" | "text":
            yield LoggedText("assistant" if kind == "text" else "user", str(part.get("content")))
        case "tool-call":
            yield _call(call_id, part["tool_name"], part.get("args"), time)
        case "tool-return" | "retry-prompt" if part.get("tool_name"):
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            yield LoggedResult(call_id, part.get("content"), failed, moment(part.get("timestamp")))
