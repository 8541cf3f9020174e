"""Reads Langfuse's CSV export into the objects that its JSON export holds."""

import contextlib
import csv
import json
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from semcache.errors import InputError
from semcache.evaluation.traces.records import parsed

_COLUMNS = {
    name.lower(): name
    for name in (
        *("id", "traceId", "parentObservationId", "type", "name", "level", "input", "output"),
        *("metadata", "userId", "sessionId", "startTime", "endTime", "timestamp"),
    )
}
# The columns that mark a table of observations, and one of traces, which only tells who called.
_TABLES = {"id", "type", "name", "startTime"}, {"id", "timestamp", "userId"}
_CONTENT = ("input", "output", "metadata")
_TYPE = re.compile("[A-Za-z_]+")
_TIMES = ("startTime", "endTime", "timestamp")
_HEADER_WITHIN, _MAX_HEADER = 20, 100_000  # lines, since a title may stand above it; characters
_ADVICE = "export it again from Langfuse, as JSONL rather than CSV"


class CsvHeader(NamedTuple):
    """The row of column names, and where it was found."""

    line: int
    delimiter: str
    columns: list[str | None]  # None for one that is not needed


def is_table(path: Path) -> bool:
    """Return True if a file is named as CSV or TSV, compressed or not."""
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def find_header(file: IO[str]) -> CsvHeader | None:
    """Read up to and including the row of Langfuse's column names."""
    lines = iter(lambda: file.readline(_MAX_HEADER), "")
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for delimiter in ",;\t":
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = [_COLUMNS.get("".join(filter(str.isalpha, name)).lower()) for name in names]
            if any(needed <= set(columns) for needed in _TABLES):
                return CsvHeader(number, delimiter, columns)
    return None


def rows(path: Path, file: IO[str], max_cell: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row as an object, with the line that it starts on."""
    if (header := find_header(file)) is None:
        raise InputError(
            f"{path} lacks one of the columns id, type, name and startTime; the only CSV that "
            "can be read as a trace is Langfuse's export of observations"
        )
    named = [column for column in header.columns if column]
    if twice := [column for column in named if named.count(column) > 1]:
        raise InputError(f"{path}, line {header.line}: two columns are named {twice[0]}")
    reader = csv.reader(file, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    number, usual_limit = header.line + 1, csv.field_size_limit(max_cell)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, _row(header, cells)
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: not valid CSV ({error}); {_ADVICE}") from None
    except InputError as error:
        raise InputError(f"{path}, line {number}: {error}") from None
    finally:
        csv.field_size_limit(usual_limit)


def _row(header: CsvHeader, cells: list[str]) -> dict[str, Any]:
    width = len(header.columns)
    if any(header.columns[len(cells) :]) or any(map(str.strip, cells[width:])):
        raise InputError(f"the row has {len(cells)} cells, and the header {width}; {_ADVICE}")
    row = {name: _value(name, cells[at]) for at, name in enumerate(header.columns) if name}
    if row["id"] is None:
        raise InputError("the row has no id")
    if not _TYPE.fullmatch(kind := row.get("type", "TRACE") or ""):
        raise InputError(f"type must be a word such as TOOL or SPAN, not {kind!r:.60}")
    if kind.upper() == "TOOL" and not row.get("name"):
        raise InputError("the tool has no name")
    for name in _TIMES:
        try:
            if row.get(name):
                datetime.fromisoformat(row[name].removesuffix(" UTC"))
        except ValueError:
            found = f"{name} must be an ISO 8601 time, not {row[name]!r:.60}"
            raise InputError(f"{found}; use the file as exported, not as resaved") from None
    return row


def _value(column: str, cell: str) -> Any:
    """Decode one cell. Langfuse writes times and objects as JSON, and at times all text too."""
    if column not in _CONTENT:
        cell = cell.strip()
    if cell.startswith('"'):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if column in _CONTENT and cell.startswith(("{", "[")):
        with contextlib.suppress(RecursionError):
            return parsed(cell)
    return cell or None
