"""Turns paths into JSON values: JSON Lines, JSON documents, or the rows of Langfuse's CSV."""

import contextlib
import gzip
import json
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from semcache.errors import InputError
from semcache.evaluation.traces import tables
from semcache.telemetry.recording import MARK

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_LINE = 2**28  # characters, of a line or of a document that spans lines
SUFFIXES = {".json", ".jsonl", ".ndjson"}

_RECORDED = f'{{"{MARK}":'  # how each line of our own recordings begins
# The secret of a recording, and what Claude Code keeps beside its sessions.
_SIDE_FILES = ("*.key", "*.meta.json", "sessions-index.json", "tool-results/*")
_NOT_SPACE = re.compile(r"\S")
_log = logging.getLogger("semcache")


def listed(paths: Paths) -> list[Path]:
    """Return one path or several as a list."""
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def files(paths: Paths) -> list[Path]:
    """Return each file once. A folder stands for the traces in and below it."""
    found: dict[str, Path] = {}
    for path in listed(paths):
        for file in _inside(path) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _inside(folder: Path) -> list[Path]:
    found = [
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not any(map(path.relative_to(folder).match, _SIDE_FILES))
        if SUFFIXES.intersection(map(str.lower, path.suffixes)) or is_langfuse_csv(path)
    ]
    if not found:
        raise InputError(f"{folder} holds no .json, .jsonl or .ndjson file, and no CSV of Langfuse")
    # part2 comes before part10
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def is_langfuse_csv(path: Path) -> bool:
    with contextlib.suppress(OSError, EOFError, zlib.error, UnicodeError):
        if tables.is_table(path):
            with _open(path) as file:
                return tables.find_header(file) is not None
    return False


def _open(path: Path) -> IO[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


def values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value or row of a file, with the line that it starts on."""
    try:
        with _open(path) as file:
            if tables.is_table(path):
                yield from tables.rows(path, file, MAX_LINE)
            else:
                yield from _lines(path, file)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"can't read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _lines(path: Path, file: IO[str]) -> Iterator[tuple[int, Any]]:
    """Read JSON Lines. If the first line is no whole value, read the file as documents."""
    number, first = 0, True
    while line := file.readline(MAX_LINE + 1):
        number += 1
        _check_size(path, number, line)
        if not (text := line.strip()):
            continue
        try:
            yield number, json.loads(text)
        except (ValueError, RecursionError) as error:
            if text.startswith(_RECORDED) or (not first and _RECORDED.startswith(text)):
                _log.warning(
                    "%s, line %d was cut short as it was recorded, and is left out", path, number
                )
            elif isinstance(error, json.JSONDecodeError) and first:
                yield from _documents(path, number, line + file.read(MAX_LINE + 1 - len(line)))
            else:
                raise _unreadable(path, number, error) from None
        first = False


def _documents(path: Path, number: int, text: str) -> Iterator[tuple[int, Any]]:
    """Read JSON values that may span lines, from a text that begins at line `number`."""
    _check_size(path, number, text)
    decoder, first, start, end = json.JSONDecoder(), number, 0, 0
    while found := _NOT_SPACE.search(text, end):
        number += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at = first - 1 + error.lineno if isinstance(error, json.JSONDecodeError) else number
            raise _unreadable(path, number, error, at) from None
        yield number, value


def _check_size(path: Path, number: int, text: str) -> None:
    if len(text) > MAX_LINE:
        limit = f"{MAX_LINE:,} characters"
        raise InputError(f"{path}, line {number}: it is longer than the limit of {limit}")


def _unreadable(path: Path, number: int, error: Exception, at: int = 0) -> InputError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    if isinstance(error, json.JSONDecodeError):
        line = f"line {at}, " if at > number else ""
        cause = f"not JSON ({error.msg.removesuffix(' at')} at {line}column {error.colno})"
    return InputError(f"{path}, line {number}: {cause}")
