"""Saying which extra to install when an optional import fails."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def require(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from semcache's {extra!r} extra; "
            f'in a clone of semcache, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
