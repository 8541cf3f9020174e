"""Keeping a fork or an exit from hanging or crashing while another thread is in a model.

Python ends a daemon thread by unwinding its stack, and C++ libraries abort the process on that. So
an exit waits for the threads that are inside such a library, and lets no other enter.
"""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from semcache.support import forks

# The longest that an exit waits, in seconds.
OUR_CODE = 60.0  # it always ends, and mostly within milliseconds
USERS_CODE = 2.0  # it may be in a native model, or stuck on the network for ever
DOWNLOAD = 0.0  # it is safe to cut short


class Exiting(Exception):
    """The program is ending, so no model work starts."""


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


class _Exit:
    """The exit handler, which waits for the threads that are inside `holding_exit`.

    It needs no lock: a thread first says that it is inside, and only then checks that it may be.
    """

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)
        atexit.register(self._wait)

    def after_fork(self) -> None:
        self.patience: dict[int, float] = {}  # the seconds to wait for each thread that is inside
        self.thread: int | None = None  # the one that is running the exit handlers

    def _wait(self) -> None:
        self.thread, began = threading.get_ident(), time.monotonic()
        while time.monotonic() - began < max(self.patience.copy().values(), default=0.0):
            time.sleep(0.002)


_exit = _Exit()


@contextmanager
def holding_exit(seconds: float = OUR_CODE) -> Iterator[None]:
    """Have an exit wait this long for the block, in place of what an outer block asked.

    Raises `Exiting` once an exit has begun, except in the program's own exit handlers.
    """
    thread, patience = threading.get_ident(), _exit.patience
    outer = patience.get(thread)
    patience[thread] = seconds
    try:
        if _exit.thread not in (None, thread):
            raise Exiting
        yield
    finally:
        if outer is None:
            del patience[thread]
        else:
            patience[thread] = outer
