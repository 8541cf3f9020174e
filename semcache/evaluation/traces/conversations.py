"""Finding tool calls and their results in OpenAI-style and Anthropic-style conversations."""

import json
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from semcache.errors import InputError
from semcache.evaluation.traces.records import Record, arguments_of, context_of

_ITEM_TYPES = ("function_call", "function_call_output", "reasoning")


def messages_of(line: Any) -> list[Any] | None:
    """The messages, if this line holds a whole conversation."""
    if isinstance(line, list):
        return line if line and is_message(line[0]) else None
    found = (line.get(key) for key in ("messages", "input")) if isinstance(line, dict) else ()
    return next((messages for messages in found if isinstance(messages, list)), None)


def is_message(line: Any) -> bool:
    return isinstance(line, dict) and ("role" in line or line.get("type") in _ITEM_TYPES)


class Conversations:
    """Pairs calls with their results, and gives them out in the order of the calls."""

    def __init__(self) -> None:
        self._queue: deque[Record] = deque()
        self._waiting: dict[Any, deque[Record]] = {}
        self._histories: set[bytes] = set()

    def whole(self, number: int, line: Any, messages: list[Any]) -> Iterator[Record]:
        yield from self.finish()
        context = context_of(line if isinstance(line, dict) else {})
        # A log of requests repeats the history in each line. Its calls happened only once.
        history = sha256(repr([context[key] for key in ("tenant", "user", "session")]).encode())
        for message in messages:
            if not isinstance(message, dict):
                raise InputError(f"a message must be an object, not {message!r:.60}")
            if history.digest() in self._histories:
                self._queue = deque(record for record in self._queue if not record.answered)
            history.update(json.dumps(message, sort_keys=True).encode())
            self._read(number, message, context)
        self._histories.add(history.digest())
        yield from self.finish()

    def single(self, number: int, message: dict[str, Any]) -> Iterator[Record]:
        """One message a line."""
        self._read(number, message, context_of(message))
        while self._queue and self._queue[0].answered:
            yield self._queue.popleft()

    def finish(self) -> Iterator[Record]:
        self._waiting.clear()
        while self._queue:
            yield self._queue.popleft()

    def _read(self, number: int, message: dict[str, Any], context: dict[str, Any]) -> None:
        try:
            calls, results = list(_calls(message)), list(_results(message))
        except (AttributeError, KeyError, TypeError):
            raise InputError("a tool call or result lacks its name or id") from None
        for call_id, name, given in calls:
            if not isinstance(name, str) or not name:
                raise InputError(f"a tool call's name must be text, not {name!r:.60}")
            args = arguments_of(given)  # a model's malformed arguments made the call fail
            record = Record(number, name, args or {}, error=args is None, answered=False, **context)
            self._queue.append(record)
            self._waiting.setdefault(str(call_id), deque()).append(record)
        for call_id, content, failed in results:
            waiting = self._waiting.get(str(call_id))
            if not waiting:
                raise InputError(f"a tool result answers {call_id!r:.60}, but no call has that id")
            record = waiting.pop() if len(waiting) == 1 else waiting.popleft()
            record.result, record.answered = _text(content), True
            record.error |= failed


def _blocks(message: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _calls(message: dict[str, Any]) -> Iterator[tuple[Any, Any, Any]]:
    for call in message.get("tool_calls") or ():
        yield call["id"], call["function"]["name"], call["function"].get("arguments")
    if call := message.get("function_call"):
        yield call["name"], call["name"], call.get("arguments")
    if message.get("type") == "function_call":
        yield message["call_id"], message["name"], message.get("arguments")
    for block in _blocks(message, "tool_use"):
        yield block["id"], block["name"], block.get("input")


def _results(message: dict[str, Any]) -> Iterator[tuple[Any, Any, bool]]:
    if message.get("role") == "tool":
        yield message["tool_call_id"], message.get("content"), message.get("status") == "error"
    if message.get("role") == "function":
        yield message["name"], message.get("content"), False
    if message.get("type") == "function_call_output":
        yield message["call_id"], message.get("output"), False
    for block in _blocks(message, "tool_result"):
        yield block["tool_use_id"], block.get("content"), bool(block.get("is_error"))


def _text(content: Any) -> Any:
    """A lone text block means the same as its text."""
    match content:
        case [{"type": "text", "text": str(text)}]:
            return text
    return content
