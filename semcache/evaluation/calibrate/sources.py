"""Telling a trace from a file of labelled pairs, by what it holds."""

from pathlib import Path

from semcache.errors import InputError
from semcache.evaluation.calibrate.pairs import names_a_pair
from semcache.evaluation.traces.files import values


def is_trace(path: Path) -> bool:
    """What the trace reader can't open is left to the reader of pairs, which says what is wrong."""
    if path.is_dir():
        return True
    try:
        _, first = next(values(path))
    except (InputError, StopIteration):
        return False
    if isinstance(first, list) and first:
        first = first[0]
    return isinstance(first, dict) and ("args" in first or not names_a_pair(first))
