"""Reads traces: our own recordings, logs of conversations, and the exports of tracing systems."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from semcache.errors import InputError
from semcache.evaluation.traces.agent_logs import AgentLogs
from semcache.evaluation.traces.conversations import Conversations, conversation_in, is_call
from semcache.evaluation.traces.files import Paths, files, listed, values
from semcache.evaluation.traces.messages import is_message
from semcache.evaluation.traces.paging import PageTracker, has_next
from semcache.evaluation.traces.records import Record, arguments_of, context_of, labels_of
from semcache.evaluation.traces.spans import is_export, spans_in
from semcache.evaluation.traces.tables import is_table
from semcache.evaluation.traces.tool_spans import ToolSpans
from semcache.telemetry.recording import FORMAT, MARK

_log = logging.getLogger("semcache")


def read_trace(paths: Paths) -> list[Record]:
    """Return the calls in files and folders, in the order in which they began.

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
        if count == 1 and not is_table(path):
            documents.add(name)
    for record in reader.finish():
        by_file[record.file].append(record)
    _tell_namesakes_apart([record for records in by_file.values() for record in records])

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
    """Do as `read_trace` does, but raise `InputError` if there are no calls."""
    paths = listed(paths)
    if records := read_trace(paths):
        return records
    raise InputError(f"{', '.join(map(str, paths)) or 'the trace'} holds no tool calls")


def _tell_namesakes_apart(records: list[Record]) -> None:
    """Put their namespace before the names of tools that share one.

    Other tools keep their bare name, which is what a policy knows them by.
    """
    namespaces = defaultdict(set)
    for record in records:
        namespaces[record.tool].add(record.namespace)
    renamed = set()
    for record in records:
        if record.namespace and len(namespaces[record.tool]) > 1:
            record.tool = f"{record.namespace}.{record.tool}"
            renamed.add(record.tool)
    if renamed:
        _log.warning("tools that share a name are read as %s", ", ".join(sorted(renamed)))


class _Reader:
    """Tells the format of each JSON value, and hands it to the reader of that format."""

    def __init__(self) -> None:
        self.conversations, self.spans = Conversations(), ToolSpans()
        self._logs, self._pages = AgentLogs(), PageTracker()
        # A conversation's pages are read together, since their order shows only in the whole.
        self._paged_items: list[Any] = []
        self._paged_place = "", 0

    def finish(self) -> Iterator[Record]:
        """Yield the calls that could only be told once all was read, and warn of what's missing."""
        try:
            yield from self._end_of_pages()
        except InputError as error:
            raise InputError(f"{self._paged_place[0]}: {error}") from None
        yield from self.spans.records()
        if orphans := self.conversations.orphans:
            _log.warning(
                "%d tool results answer calls that are not in the log; log responses too", orphans
            )
        for warning in self._pages.warnings():
            _log.warning("%s", warning)

    def read(self, file: str, number: int, item: Any) -> Iterator[Record]:
        """Yield the calls in one value, which began at line `number` of its file."""
        if isinstance(item, dict) and "tool" in item:
            if item.get("workflow") is not True:  # its steps have lines of their own
                yield _call(number, item)
            return
        self._pages.note(file, item)
        if logged := self._logs.entry(file, item):
            yield from self.conversations.logged(number, logged.message, logged.context)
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
        elif isinstance(item, dict) and isinstance(item.get("data"), list):
            yield from self._page(file, number, item)
        elif self._logs.is_bookkeeping(file, item):
            return
        elif isinstance(item, dict):
            raise InputError("it has no 'tool', no 'messages' of a conversation, and no spans")
        else:
            raise InputError("not a JSON object; a trace has one object for each call")

    def _page(self, file: str, number: int, page: dict[str, Any]) -> Iterator[Record]:
        """Read one page of a list, as an API returns it."""
        if not any(map(is_message, page["data"][:3])):
            yield from self.read(file, number, page["data"])
            return
        self._paged_items += page["data"]
        self._paged_place = file, number
        if not has_next(page):
            yield from self._end_of_pages()

    def _end_of_pages(self) -> Iterator[Record]:
        (file, number), items, self._paged_items = self._paged_place, self._paged_items, []
        for record in self.read(file, number, items):
            record.file = file
            yield record

    def _export(self, file: str, number: int, item: dict[str, Any]) -> None:
        try:
            for span in spans_in(item):
                self.spans.add(span, Record(number, "", {}, file=file))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"a span is malformed: {error!s:.100}") from None


def _call(number: int, line: dict[str, Any]) -> Record:
    """Check and read one line in our own format."""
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
