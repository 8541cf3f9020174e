"""Finds the tool calls and their results in logs of conversations, each call once.

A log of requests repeats the history in each line, and seldom to the letter: markers move, prompts
change, and old turns are cut. So a call is known again by its id, where that is random. Where ids
are only counted, a line's calls are old up to the point at which an earlier line ended.
"""

import contextlib
import json
import re
from collections import defaultdict, deque
from typing import Any, NamedTuple

from semcache.errors import InputError
from semcache.evaluation.traces.messages import (
    LoggedCall,
    LoggedResult,
    LoggedText,
    MessagePart,
    is_message,
    parts_of,
    text_of,
)
from semcache.evaluation.traces.records import Record, context_of, first, moment, objects, table

# Matches in an id that is random, such as "call_x7Hq2Lm9", and not in "call_3".
_RANDOM = re.compile(r"[^\W_]{20}|(?=[^\W_]{8})(?:\d+[a-zA-Z]|[a-zA-Z]+\d+[a-zA-Z])")
# Keys under which a log or a checkpoint may keep its messages.
_WRAPPERS = ("request", "response", "body", "values", "channel_values", "checkpoint")
_FINAL_OUTPUT = "Final result processed."  # Pydantic AI's reply to a model's answer, from no tool

CallerIds = tuple[str | None, ...]  # tenant, user and session
Waiting = defaultdict[str, deque[Record]]  # by id, the calls that have no result yet


class Conversation(NamedTuple):
    """The messages in one line of a log."""

    messages: list[Any]
    context: dict[str, Any]  # who called, and when


class _Ending(NamedTuple):
    """How a line stood at its last call."""

    calls: int = 0
    asked: str | None = None  # what the user said first


def conversation_in(item: Any) -> Conversation | None:
    """Return the messages in a value that holds a conversation, a request or a response."""
    if isinstance(item, list):
        return (
            Conversation(_oldest_first(item), context_of({}))
            if any(map(is_message, item[:3]))
            else None
        )
    fields = dict(item) if isinstance(item, dict) else {}
    found = _messages(item, fields) if fields else None
    if found is None:
        return None
    context = context_of({**fields, **item})
    if context["time"] is None:
        with contextlib.suppress(InputError):  # these keys are not ours, and may mean anything
            context["time"] = moment(first(fields, "created_at", "created", "timestamp"))
    return Conversation(found, context)


def _oldest_first(items: list[Any]) -> list[Any]:
    """Put a conversation's items in order. OpenAI lists them newest first by default."""
    is_output: defaultdict[str, list[bool]] = defaultdict(list)
    for item in objects(items):
        if isinstance(call_id := item.get("call_id"), str):
            is_output[call_id].append(str(item.get("type")).endswith("_output"))
    pairs = [kinds for kinds in is_output.values() if len(kinds) > 1]
    return items[::-1] if pairs and all(kinds == [True, False] for kinds in pairs) else items


def _messages(item: dict[str, Any], fields: dict[str, Any]) -> list[Any] | None:
    """Gather the messages in an object and its wrappers, whose fields are added to `fields`."""
    parts = [item[key] for key in ("messages", "input") if isinstance(item.get(key), list)][:1]
    if isinstance(item.get("input"), str) or item.get("previous_response_id"):
        parts.append([])
    if isinstance(output := item.get("output"), list) and all(map(is_message, output)):
        parts.append(output)
    parts += [[choice.get("message") or {}] for choice in objects(item.get("choices"))[:1]]
    for inner in objects([item.get(key) for key in _WRAPPERS]):
        if (found := [inner] if is_message(inner) else _messages(inner, fields)) is not None:
            fields.update(inner)
            parts.append(found)
    return [message for part in parts for message in part] if parts else None


class Conversations:
    """Makes a record of each new call, and fills in its result when that is read."""

    def __init__(self) -> None:
        self.orphans = 0  # results whose call is not in the log
        self._latest: dict[str, Record] = {}  # by call id
        self._known: dict[tuple[CallerIds, str, str], Record] = {}  # by caller, call id and tool
        # A "point" stands for a call and all that followed it in a line: see `_repeated`.
        self._endings: dict[tuple[Any, ...], _Ending] = {}
        self._continued: dict[CallerIds, tuple[Any, ...] | None] = {}
        self._waiting: defaultdict[CallerIds, Waiting] = defaultdict(lambda: defaultdict(deque))

    def whole(self, number: int, line: Conversation) -> list[Record]:
        """Return the new calls in a line that holds a whole conversation."""
        found = [(part, message) for message in line.messages for part in parts_of(message)]
        caller = _caller(line.context)
        old = self._repeated(caller, [part for part, _ in found])
        waiting: Waiting = defaultdict(deque)
        records = []
        for index, (part, message) in enumerate(found):
            if isinstance(part, LoggedCall):
                earlier = self._known.get((caller, part.id, part.name)) if index < old else None
                context = {**line.context, **_own_context(message)}
                records += self._called(number, part, context, waiting, earlier)
                self._known[caller, part.id, part.name] = self._latest[part.id]
            elif isinstance(part, LoggedResult):
                self.orphans += not self._answer(part, waiting)
        return records

    def single(self, number: int, message: dict[str, Any]) -> list[Record]:
        """Return the calls in a line that holds one message."""
        context = {**context_of(message), **_own_context(message)}
        waiting, records = self._waiting[_caller(context)], []
        for part in parts_of(message):
            if isinstance(part, LoggedCall):
                records += self._called(number, part, context, waiting, None)
            elif isinstance(part, LoggedResult) and not self._answer(part, waiting):
                raise InputError(
                    f"a tool result answers {part.id!r:.60}, but no call has that id; "
                    "if the log is newest first, export it with order=asc"
                )
        return records

    def logged(self, number: int, message: dict[str, Any], context: dict[str, Any]) -> list[Record]:
        """Return the new calls in one message of a coding agent's log.

        A resumed or forked session repeats its parent's calls, which are skipped.
        """
        waiting, records = self._waiting[_caller(context)], []
        for part in parts_of(message):
            if isinstance(part, LoggedCall):
                earlier = self._latest.get(part.id)
                if not (earlier and _is_random(part) and earlier.tool == part.name):
                    records += self._called(number, part, context, waiting, None)
            elif isinstance(part, LoggedResult):
                self.orphans += not self._answer(part._replace(time=context["time"]), waiting)
        return records

    def _repeated(self, caller: CallerIds, found: list[MessagePart]) -> int:
        """Return how many of a line's first parts an earlier line has already told."""
        old, asked, ending = 0, None, _Ending()
        point: tuple[Any, ...] = ()  # the last call, and what the tools and the model added since
        for index, part in enumerate(found):
            # Two conversations may count their ids alike, but they were asked different things.
            if (earlier := self._endings.get(point)) and (
                earlier.calls != ending.calls
                or earlier.asked == asked
                or None in (earlier.asked, asked)
            ):
                old = index
            if isinstance(part, LoggedCall):
                point = caller, part.id, part.name, json.dumps(part.args, sort_keys=True)
                ending = _Ending(ending.calls + 1, asked)
            elif isinstance(part, LoggedText) and part.role == "user":
                asked = asked or part.text
            elif point and (
                isinstance(part, LoggedResult) or (part.role == "assistant" and part.text)
            ):
                added = part.text if isinstance(part, LoggedText) else part.id
                point = (hash((point, added)),)
        if point:
            if self._continued.get(caller) == point:  # the same request again: a retry
                old = len(found)
            self._endings[point], self._continued[caller] = ending, point if old else None
        return old

    def _called(
        self,
        number: int,
        call: LoggedCall,
        context: dict[str, Any],
        waiting: Waiting,
        old: Record | None,
    ) -> list[Record]:
        """Wait for a call's result. Return its record in a list, or nothing if it is not new."""
        latest = self._latest.get(call.id)
        if latest and _is_random(call) and _is_same(latest, call, context):
            old = latest
        record = old or Record(
            number, call.name, call.args or {}, error=call.args is None, answered=False, **context
        )
        record.namespace = record.namespace or call.namespace
        if not old and call.time is not None:
            record.time = call.time
        self._latest[call.id] = record
        waiting[call.id].append(record)
        return [] if old else [record]

    def _answer(self, result: LoggedResult, waiting: Waiting) -> bool:
        """Give a result to its call. Return False if no call has its id."""
        queue = waiting.get(result.id)
        record = queue.popleft() if queue else self._latest.get(result.id)
        if record and not record.answered:  # a later copy of a result may have been shortened
            record.result, record.answered = text_of(result.content), True
            record.error |= result.failed
            if result.time is not None and record.time is not None:
                record.duration = max(result.time - record.time, 0.0)
        return record is not None


def is_call(record: Record) -> bool:
    """Return False for a record that only delivers a model's final answer."""
    return bool(record.result != _FINAL_OUTPUT)


def _is_random(call: LoggedCall) -> bool:
    """Return True if a call's id looks random, so that no other call will have it."""
    return bool(_RANDOM.search(call.id[:200])) and not (len(call.name) > 7 and call.name in call.id)


def _is_same(record: Record, call: LoggedCall, context: dict[str, Any]) -> bool:
    """Return True if a call could be the recorded one again, by its caller and arguments."""
    callers = zip((record.tenant, record.user, record.session), _caller(context), strict=True)
    if any(a and b and a != b for a, b in callers):
        return False
    return record.tool == call.name and (not call.args or record.args == call.args)


def _caller(context: dict[str, Any]) -> CallerIds:
    return context["tenant"], context["user"], context["session"]


def _own_context(message: Any) -> dict[str, Any]:
    """Return what a message itself says of its caller and time."""
    context = context_of(table(message))
    return {key: value for key, value in context.items() if value is not None}
