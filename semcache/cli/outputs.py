"""Refusing, before a long run, a file that can't be written or must not be."""

from collections.abc import Iterable
from pathlib import Path

from semcache.errors import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """No output replaces an input or another output. A folder stands for the traces in it."""
    from semcache.evaluation.traces.files import files

    taken = {path.resolve() for path in files(filter(None, inputs))}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"that would overwrite {path}; give another name")
        if not path.parent.is_dir():
            raise InputError(f"can't write {path}: there is no folder {path.parent}")
        taken.add(path.resolve())
