"""Reads labelled pairs of texts from JSON Lines, CSV or TSV, as people save them."""

import csv
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from semcache.errors import InputError
from semcache.evaluation.traces import files

LARGEST_FILE = 200_000_000  # bytes
LONGEST_LINE = 100_000  # characters
_HEADER_WITHIN = 20  # rows; a title may stand above the header


def _sides(*ends: str) -> list[str]:
    """Return the usual names of one side's column, such as "sentence1" and "questiona"."""
    stems = ("sentence", "sent", "question", "query", "text", "prompt", "q", "s")
    return [stem + end for stem in stems for end in ends]


# Column names, in lower case and without spaces or punctuation.
_COLUMNS = {
    **dict.fromkeys(["a", *_sides("1", "a")], "a"),
    **dict.fromkeys(["b", *_sides("2", "b")], "b"),
    **dict.fromkeys(["same", "issame", "label", "labels", "isduplicate", "duplicate"], "same"),
    **dict.fromkeys(["isparaphrase", "paraphrase", "match", "ismatch"], "same"),
    **dict.fromkeys(["tool", "toolname"], "tool"),
    "kind": "kind",
}
_REQUIRED = ("a", "b", "same")
_NEEDED = "a, b and same (or sentence1, question1, label, is_duplicate and the like)"
# Spreadsheets write true and false in their own language.
_LABELS = {
    **dict.fromkeys(["true", "t", "yes", "y", "same", "duplicate", "paraphrase"], True),
    **dict.fromkeys(["false", "f", "no", "n", "different", "not duplicate"], False),
    **dict.fromkeys(["wahr", "vrai", "verdadero", "是"], True),
    **dict.fromkeys(["falsch", "faux", "falso", "否"], False),
}


class Pair(NamedTuple):
    """Two texts that might be put to one tool, labelled as the same request or not."""

    a: str
    b: str
    same: bool  # whether one's result is a right answer to the other
    tool: str = ""
    kind: str = ""  # any category of the user's, by which the report is broken down
    line: int = 0  # in its file


def names_a_pair(keys: Iterable[str]) -> bool:
    """Return True if these keys or column titles are those of a labelled pair."""
    return len(set(map(_column, keys)).intersection(_REQUIRED)) >= 2


def is_trace(path: Path) -> bool:
    """Return True if a path holds recorded calls, and not labelled pairs.

    What can't be read as either counts as pairs, whose reader then says what is wrong.
    """
    if path.is_dir():
        return True
    try:
        _, first = next(files.values(path))
    except (InputError, StopIteration):
        return False
    if isinstance(first, list) and first:
        first = first[0]
    return isinstance(first, dict) and ("args" in first or not names_a_pair(first))


def read_pairs(path: str | os.PathLike[str]) -> tuple[list[Pair], list[str]]:
    """Return a file's pairs, and notes on how it was read.

    Raises `InputError`, naming the line and the cause.
    """
    notes: list[str] = []
    try:
        text = _text(Path(path))
        is_json = text.lstrip().startswith(("{", "[")) or Path(path).suffix.lower() == ".jsonl"
        pairs = list(_json_lines(text) if is_json else _table(text, notes)) if text.strip() else []
        if not pairs:
            raise InputError("it holds no pairs")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return pairs, notes


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"it is over {LARGEST_FILE // 10**6} MB; calibrate on a sample")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"can't read it: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as CSV UTF-8") from None
    if "\0" in text:
        raise InputError("it is not UTF-8 text; save the file as CSV UTF-8")
    return text


def _lines(text: str) -> Iterator[str]:
    # Not splitlines(), which also breaks at characters that a query may hold.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"line {number} is longer than {LONGEST_LINE:,} characters")
        yield line


def _json_lines(text: str) -> Iterator[Pair]:
    for number, line in enumerate(_lines(text), 1):
        if not line.strip():
            continue
        try:
            # As a tuple of items, so that a key given twice shows.
            items = json.loads(line, object_pairs_hook=tuple)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too large")
            raise InputError(
                f"line {number} is not JSON ({cause}); give one object on each line"
            ) from None
        if not isinstance(items, tuple):
            raise InputError(f"line {number} is not a JSON object; give one object on each line")
        places = _places([key for key, _ in items], number)
        yield _pair({column: items[at][1] for column, at in places.items()}, number)


def _table(text: str, notes: list[str]) -> Iterator[Pair]:
    """Yield the pairs of a CSV or TSV file, adding to `notes` what had to be guessed."""
    delimiter, start = _find_header(text)
    if any(line.strip(f" \n{delimiter}") for line in itertools.islice(_lines(text), start)):
        notes.append(f"The header is on line {start + 1}; the text above it was not read.")
    try:
        rows = list(_rows(text, start, delimiter, csv.QUOTE_MINIMAL))
    except InputError:
        if delimiter != "\t":
            raise
        # Spreadsheets quote a TSV's cells, but data sets such as GLUE's leave quotes as they are.
        rows = list(_rows(text, start, delimiter, csv.QUOTE_NONE))
        notes.append("The file does not quote its cells, so quotation marks were read as text.")
    (first, header), *body = rows
    places = _places(header, first)
    width = max(at for at, name in enumerate(header, 1) if name.strip())
    for number, cells in body:
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"line {number} has more cells than the header's {width}; "
                f"put quotes around a text that holds {delimiter!r}"
            )
        yield _pair({column: cells[at] for column, at in places.items() if at < len(cells)}, number)


def _find_header(text: str) -> tuple[str, int]:
    """Return the delimiter, and the number of lines above the header."""
    lines = ((at, line) for at, line in enumerate(_lines(text)) if line.strip(" \n\t,;|"))
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    for (at, line), delimiter in itertools.product(head, ",\t;|"):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if names_a_pair(cells):
            return delimiter, at
    at, line = head[0] if head else (0, "")
    raise InputError(f"line {at + 1} should name the columns {_NEEDED}, not {line.strip()!r:.80}")


def _rows(text: str, start: int, delimiter: str, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that aren't blank, each with the number of its first line."""
    lines = itertools.islice(_lines(text), start, None)
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    number = start + 1
    try:
        for cells in reader:
            if any(_holds_a_row(cell, delimiter) for cell in cells if "\n" in cell):
                raise csv.Error("it runs on into the rows below")
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {number} has a stray quotation mark ({error}); "
            "put the cell in quotes and double those inside it"
        ) from None


def _holds_a_row(cell: str, delimiter: str) -> bool:
    """Return True if a cell of several lines looks like rows that two stray quotes joined."""
    parts = (
        part for line in cell.split("\n") if delimiter in line for part in line.split(delimiter)
    )
    return cell.count(delimiter) >= 2 and any(_label(part) is not None for part in parts)


def _column(name: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", name.casefold()))


def _places(names: Iterable[str], line: int) -> dict[str, int]:
    """Return the position of each known column among these names."""
    found: dict[str, tuple[int, str]] = {}
    for at, name in enumerate(names):
        if (column := _column(name)) in found:
            raise InputError(
                f"line {line}: both {found[column][1]!r:.40} and {name!r:.40} could be the column "
                f"{column!r}; rename or remove one"
            )
        if column:
            found[column] = at, name
    for column in _REQUIRED:
        if column not in found:
            raise InputError(f"line {line} has no {column!r}; a pair needs {_NEEDED}")
    return {column: at for column, (at, _) in found.items()}


def _pair(values: dict[str, Any], line: int) -> Pair:
    for column in _REQUIRED:
        if values.get(column) is None or not str(values[column]).strip():
            raise InputError(f"line {line}: {column!r} is empty")
    for column in ("a", "b"):
        if not isinstance(values[column], str):
            raise InputError(f"line {line}: {column!r} must be text, not {values[column]!r:.40}")
    same = _label(values["same"])
    if same is None:
        raise InputError(
            f"line {line}: the label {values['same']!r:.40} is not 1 or 0, true or false, yes or no"
        )
    tool, kind = (str(values.get(column) or "").strip() for column in ("tool", "kind"))
    return Pair(
        a=values["a"].strip(), b=values["b"].strip(), same=same, tool=tool, kind=kind, line=line
    )


def _label(value: Any) -> bool | None:
    """Read a label such as 1, "yes" or "duplicate". Return None if it is not understood."""
    word = str(value).strip().casefold().replace("_", " ")
    try:
        return {0.0: False, 1.0: True}.get(float(word.replace(",", ".")))
    except ValueError:
        return _LABELS.get(word)
