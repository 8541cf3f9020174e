"""One shared instance of each model for the whole process."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from semcache.support import forks

T = TypeVar("T")


class ForkSafeLock:
    """A lock that a forked child gets unlocked, whatever the parent's threads were doing."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_models: dict[Hashable, Any] = {}
_loading = ForkSafeLock()


def shared(key: Hashable, load: Callable[[], T]) -> T:
    """The model under `key`, loaded once. A failure is not kept, so the next call tries again."""
    if key not in _models:
        with _loading:
            if key not in _models:
                _models[key] = load()
    return _models[key]  # type: ignore[no-any-return]
