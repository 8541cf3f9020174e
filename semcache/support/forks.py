"""Resetting locks, threads and connections in a forked child.

A child has only the thread that forked, so any lock that another thread held stays locked for ever.
A class with such state makes it in `after_fork`, calls that from `__init__`, and calls `watch`.
"""

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


class ForkPreparer(Protocol):
    def before_fork(self) -> None: ...


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_preparing: weakref.WeakSet[ForkPreparer] = weakref.WeakSet()


def watch(instance: ForkAware) -> None:
    """Have `instance.after_fork()` called in every child process, while the instance lives."""
    _watched.add(instance)


def prepare(instance: ForkPreparer) -> None:
    """Have `instance.before_fork()` called in the parent before every fork."""
    _preparing.add(instance)


def _prepare_all() -> None:
    for instance in list(_preparing):
        instance.before_fork()


def _reset() -> None:
    for instance in list(_watched):
        instance.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_all, after_in_child=_reset)
