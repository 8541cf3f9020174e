"""Resetting locks, threads and connections in a forked child."""

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()


def watch(instance: ForkAware) -> None:
    """Have `instance.after_fork()` called in every child process, while the instance lives."""
    _watched.add(instance)


def _reset() -> None:
    for instance in list(_watched):
        instance.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset)
