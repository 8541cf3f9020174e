"""Finding tool calls and their results in logs of conversations, each call once.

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
from semcache.evaluation.traces.messages import Call, Result, Said, Step, is_message, steps, text_of
from semcache.evaluation.traces.records import Record, context_of, first, moment, objects, table

_RANDOM = re.compile(r"[^\W_]{20}|(?=[^\W_]{8})(?:\d+[a-zA-Z]|[a-zA-Z]+\d+[a-zA-Z])")
_WRAPPERS = ("request", "response", "body", "values", "channel_values", "checkpoint")
_FINAL_OUTPUT = "Final result processed."  # Pydantic AI's reply to a model's answer, from no tool

Caller = tuple[str | None, ...]
Waiting = defaultdict[str, deque[Record]]


class Line(NamedTuple):
    messages: list[Any]
    context: dict[str, Any]


class _Ending(NamedTuple):
    """How a line stood at its last call."""

    calls: int = 0
    asked: str | None = None


def conversation_in(item: Any) -> Line | None:
    """The messages, if this holds a whole conversation, a request or a response."""
    if isinstance(item, list):
        return Line(_oldest_first(item), context_of({})) if any(map(is_message, item[:3])) else None
    fields = dict(item) if isinstance(item, dict) else {}
    found = _messages(item, fields) if fields else None
    if found is None:
        return None
    context = context_of({**fields, **item})
    if context["time"] is None:
        with contextlib.suppress(InputError):  # these keys are not ours, and may mean anything
            context["time"] = moment(first(fields, "created_at", "created", "timestamp"))
    return Line(found, context)


def _oldest_first(items: list[Any]) -> list[Any]:
    """OpenAI lists a conversation's items newest first, unless it is asked for `order=asc`."""
    is_output: defaultdict[str, list[bool]] = defaultdict(list)
    for item in objects(items):
        if isinstance(call_id := item.get("call_id"), str):
            is_output[call_id].append(str(item.get("type")).endswith("_output"))
    pairs = [kinds for kinds in is_output.values() if len(kinds) > 1]
    return items[::-1] if pairs and all(kinds == [True, False] for kinds in pairs) else items


def _messages(item: dict[str, Any], fields: dict[str, Any]) -> list[Any] | None:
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
    """Gives each new call as a record, which gets its result when that is read."""

    def __init__(self) -> None:
        self.orphans = 0  # results whose call is not in the log
        self._latest: dict[str, Record] = {}
        self._known: dict[tuple[Caller, str, str], Record] = {}
        self._endings: dict[tuple[Any, ...], _Ending] = {}
        self._continued: dict[Caller, tuple[Any, ...] | None] = {}
        self._waiting: defaultdict[Caller, Waiting] = defaultdict(lambda: defaultdict(deque))

    def whole(self, number: int, line: Line) -> list[Record]:
        found = [(step, message) for message in line.messages for step in steps(message)]
        caller = _caller(line.context)
        old = self._repeated(caller, [step for step, _ in found])
        waiting: Waiting = defaultdict(deque)
        records = []
        for index, (step, message) in enumerate(found):
            if isinstance(step, Call):
                earlier = self._known.get((caller, step.id, step.name)) if index < old else None
                context = {**line.context, **_own_context(message)}
                records += self._called(number, step, context, waiting, earlier)
                self._known[caller, step.id, step.name] = self._latest[step.id]
            elif isinstance(step, Result):
                self.orphans += not self._answer(step, waiting)
        return records

    def single(self, number: int, message: dict[str, Any]) -> list[Record]:
        """One message a line."""
        context = {**context_of(message), **_own_context(message)}
        waiting, records = self._waiting[_caller(context)], []
        for step in steps(message):
            if isinstance(step, Call):
                records += self._called(number, step, context, waiting, None)
            elif isinstance(step, Result) and not self._answer(step, waiting):
                raise InputError(
                    f"a tool result answers {step.id!r:.60}, but no call has that id; "
                    "if the log is newest first, export it with order=asc"
                )
        return records

    def logged(self, number: int, message: dict[str, Any], context: dict[str, Any]) -> list[Record]:
        """A message of a coding agent's log. A resumed or forked session repeats its parent's."""
        waiting, records = self._waiting[_caller(context)], []
        for step in steps(message):
            if isinstance(step, Call):
                earlier = self._latest.get(step.id)
                if not (earlier and _is_random(step) and earlier.tool == step.name):
                    records += self._called(number, step, context, waiting, None)
            elif isinstance(step, Result):
                self.orphans += not self._answer(step._replace(time=context["time"]), waiting)
        return records

    def _repeated(self, caller: Caller, found: list[Step]) -> int:
        """How many of a line's steps an earlier line has told."""
        old, asked, ending = 0, None, _Ending()
        point: tuple[Any, ...] = ()  # the last call, and what the tools and the model added since
        for index, step in enumerate(found):
            # Two conversations may count their ids alike, but they were asked different things.
            if (earlier := self._endings.get(point)) and (
                earlier.calls != ending.calls
                or earlier.asked == asked
                or None in (earlier.asked, asked)
            ):
                old = index
            if isinstance(step, Call):
                point = caller, step.id, step.name, json.dumps(step.args, sort_keys=True)
                ending = _Ending(ending.calls + 1, asked)
            elif isinstance(step, Said) and step.role == "user":
                asked = asked or step.text
            elif point and (isinstance(step, Result) or (step.role == "assistant" and step.text)):
                point = (hash((point, step[isinstance(step, Said)])),)
        if point:
            if self._continued.get(caller) == point:  # the same request again: a retry
                old = len(found)
            self._endings[point], self._continued[caller] = ending, point if old else None
        return old

    def _called(
        self, number: int, call: Call, context: dict[str, Any], waiting: Waiting, old: Record | None
    ) -> list[Record]:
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

    def _answer(self, result: Result, waiting: Waiting) -> bool:
        queue = waiting.get(result.id)
        record = queue.popleft() if queue else self._latest.get(result.id)
        if record and not record.answered:  # a later copy of a result may have been shortened
            record.result, record.answered = text_of(result.content), True
            record.error |= result.failed
            if result.time is not None and record.time is not None:
                record.duration = max(result.time - record.time, 0.0)
        return record is not None


def is_call(record: Record) -> bool:
    return bool(record.result != _FINAL_OUTPUT)


def _is_random(call: Call) -> bool:
    return bool(_RANDOM.search(call.id[:200])) and not (len(call.name) > 7 and call.name in call.id)


def _is_same(record: Record, call: Call, context: dict[str, Any]) -> bool:
    callers = zip((record.tenant, record.user, record.session), _caller(context), strict=True)
    if any(a and b and a != b for a, b in callers):
        return False
    return record.tool == call.name and (not call.args or record.args == call.args)


def _caller(context: dict[str, Any]) -> Caller:
    return context["tenant"], context["user"], context["session"]


def _own_context(message: Any) -> dict[str, Any]:
    context = context_of(table(message))
    return {key: value for key, value in context.items() if value is not None}
