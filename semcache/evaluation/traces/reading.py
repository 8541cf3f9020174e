"""Reading traces: recorded calls, logs of conversations, and the exports of tracing systems."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from semcache.errors import InputError
from semcache.evaluation.traces.conversations import Conversations, conversation_in, is_call
from semcache.evaluation.traces.files import Paths, files, listed, values
from semcache.evaluation.traces.messages import is_message
from semcache.evaluation.traces.records import Record, arguments_of, context_of, labels_of
from semcache.evaluation.traces.spans import is_export, spans_in
from semcache.evaluation.traces.tool_spans import ToolSpans
from semcache.telemetry.recording import FORMAT, MARK

_log = logging.getLogger("semcache")


def read_trace(paths: Paths) -> list[Record]:
    """The calls in files and folders, in the order in which they began.

    Raises `InputError`, naming the file and the line.
    """
    reader = _Reader()
    by_file: defaultdict[str, list[Record]] = defaultdict(list)
    documents = set()
    for path in files(paths):
        name, count = str(path), 0
        records = by_file[name]
        for number, value in values(path):
            count += 1
            try:
                records += reader.read(name, number, value)
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
            except RecursionError:
                raise InputError(f"{path}, line {number}: it is nested too deeply") from None
        if count == 1:
            documents.add(name)
    for record in reader.spans.records():
        by_file[record.file].append(record)
    if orphans := reader.conversations.orphans:
        _log.warning(
            "%d tool results answer calls that are not in the log; log responses too", orphans
        )

    timed: list[tuple[float, Record]] = []
    for name, records in by_file.items():
        # A call with no time stays beside its neighbours.
        now = next((record.time for record in records if record.time is not None), -math.inf)
        for index, record in enumerate(filter(is_call, records), 1):
            record.file, now = name, now if record.time is None else record.time
            if name in documents and len(records) > 1:
                record.unit, record.line = "call", index
            timed.append((now, record))
    return [record for _, record in sorted(timed, key=itemgetter(0))]


def read_calls(paths: Paths) -> list[Record]:
    """As `read_trace`, for a command that can do nothing without calls."""
    paths = listed(paths)
    if records := read_trace(paths):
        return records
    raise InputError(f"{', '.join(map(str, paths)) or 'the trace'} holds no tool calls")


class _Reader:
    def __init__(self) -> None:
        self.conversations, self.spans = Conversations(), ToolSpans()

    def read(self, file: str, number: int, item: Any) -> Iterator[Record]:
        if isinstance(item, dict) and "tool" in item:
            if item.get("workflow") is not True:  # its steps have lines of their own
                yield _call(number, item)
        elif is_message(item) and "messages" not in item:
            yield from self.conversations.single(number, item)
        elif is_export(item):
            self._export(file, number, item)
        elif line := conversation_in(item):
            yield from self.conversations.whole(number, line)
        elif isinstance(item, list):
            for index, inner in enumerate(item, 1):
                try:
                    yield from self.read(file, number, inner)
                except InputError as error:
                    raise InputError(f"item {index}: {error}") from None
        elif isinstance(item, dict) and isinstance(item.get("data"), list):  # a page from an API
            yield from self.read(file, number, item["data"])
        elif isinstance(item, dict):
            raise InputError("it has no 'tool', no 'messages' of a conversation, and no spans")
        else:
            raise InputError("not a JSON object; a trace has one object for each call")

    def _export(self, file: str, number: int, item: dict[str, Any]) -> None:
        try:
            for span in spans_in(item):
                self.spans.add(span, Record(number, "", {}, file=file))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"a span is malformed: {error!s:.100}") from None


def _call(number: int, line: dict[str, Any]) -> Record:
    tool, duration = line["tool"], line.get("duration")
    if type(version := line.get(MARK)) is int and version > FORMAT:
        raise InputError(f"it was recorded in format {version}; upgrade semcache to read it")
    if not isinstance(tool, str) or not tool:
        raise InputError(f"'tool' must be a name, not {tool!r:.60}")
    for key in ("error", "hit"):
        if line.get(key) not in (None, True, False):
            raise InputError(f"{key!r} must be true or false, not {line[key]!r:.60}")
    if duration is not None and not (type(duration) in (int, float) and 0 <= duration < 1e9):
        raise InputError(f"'duration' must be a number of seconds, not {duration!r:.60}")
    for key in ("args",) if line.get("error") else ("args", "result"):
        if key not in line:
            raise InputError(f"the call to {tool!r:.60} has no {key!r}")
    args = arguments_of(line["args"])
    if args is None:
        raise InputError(f"'args' must be an object, not {line['args']!r:.60}")
    annotations = line.get("annotations")
    return Record(
        number,
        tool,
        args,
        line.get("result"),
        error=bool(line.get("error")),
        answered=line.get("opaque") is not True,
        duration=duration,
        hit=bool(line.get("hit")),
        hashed=line.get("hashed") is True,
        vary=None if line.get("vary") is None else str(line["vary"]),
        annotations=annotations if isinstance(annotations, dict) else None,
        **context_of(line),
        **labels_of(line),
    )
