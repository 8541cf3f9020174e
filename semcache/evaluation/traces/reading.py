"""Reading a trace: JSON Lines of tool calls, or of conversations that hold them."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from semcache.errors import InputError
from semcache.evaluation.traces.conversations import Conversations, is_message, messages_of
from semcache.evaluation.traces.records import Record, arguments_of, context_of
from semcache.telemetry.recording import MARK

MAX_LINE = 32 * 2**20  # characters


Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_RECORDED = f'{{"{MARK}":'


def read_trace(paths: Paths) -> list[Record]:
    """The calls in files and folders, in the order in which they began.

    Raises `InputError`, naming the file and the line.
    """
    timed: list[tuple[float, Record]] = []
    for path in _files(paths):
        records = list(_read_file(path))
        now = next((record.time for record in records if record.time is not None), -math.inf)
        for record in records:
            record.file = str(path)
            now = now if record.time is None else record.time
            timed.append((now, record))
    return [record for _, record in sorted(timed, key=itemgetter(0))]


def _files(paths: Paths) -> Iterator[Path]:
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        yield from sorted(path.rglob("*.json*")) if path.is_dir() else [path]


def _read_file(path: Path) -> Iterator[Record]:
    conversations, number = Conversations(), 0
    try:
        with open(path, encoding="utf-8-sig") as file:
            while text := file.readline(MAX_LINE + 1):
                number += 1
                if text.strip():
                    yield from _records(number, _parse(text), conversations)
    except InputError as error:
        raise InputError(f"{path}, line {number}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}, line {number}: it is nested too deeply") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    yield from conversations.finish()


def _parse(text: str) -> Any:
    if len(text) > MAX_LINE:
        raise InputError(f"it is longer than the limit of {MAX_LINE:,} characters")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
        raise InputError(f"not JSON ({cause}); a trace has one whole object a line") from None
    except ValueError as error:
        raise InputError(str(error)) from None


def _records(number: int, line: Any, conversations: Conversations) -> Iterator[Record]:
    if isinstance(line, dict) and "tool" in line:
        if not line.get("workflow"):
            yield _call(number, line)
    elif (messages := messages_of(line)) is not None:
        yield from conversations.whole(number, line, messages)
    elif is_message(line):
        yield from conversations.single(number, line)
    elif isinstance(line, dict):
        raise InputError("it has no 'tool', and no 'messages' of a conversation")
    else:
        raise InputError("not a JSON object; a trace has one object a line")


def _call(number: int, line: dict[str, Any]) -> Record:
    tool, error = line["tool"], line.get("error")
    if not isinstance(tool, str) or not tool:
        raise InputError(f"'tool' must be a name, not {tool!r:.60}")
    if error not in (None, True, False):
        raise InputError(f"'error' must be true or false, not {error!r:.60}")
    for key in ("args",) if error else ("args", "result"):
        if key not in line:
            raise InputError(f"the call to {tool!r:.60} has no {key!r}")
    args = arguments_of(line["args"])
    if args is None:
        raise InputError(f"'args' must be an object, not {line['args']!r:.60}")
    more = {
        key: line[key]
        for key in ("duration", "hit", "hashed", "vary", "annotations")
        if key in line
    }
    answered = not line.get("opaque")
    return Record(
        number, tool, args, line.get("result"), bool(error), answered, **context_of(line), **more
    )
