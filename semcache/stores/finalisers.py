"""Keeping the garbage collector out of the stores.

It closes an abandoned call at any point of any thread, perhaps half-way through a change or a
transaction. That call then ends its lease or lock, which can wait, so it is done later.
"""

import _thread
import gc
import threading
from collections.abc import Callable
from contextlib import suppress


class _Collector(threading.local):
    running = False  # in this thread

    def note(self, phase: str, info: object) -> None:
        self.running = phase == "start"


collector = _Collector()
gc.callbacks.append(collector.note)


def elsewhere(work: Callable[[], object]) -> None:
    """Run it in a thread, which unlike `threading.Thread` starts without taking a lock."""

    def quietly() -> None:
        with suppress(Exception):  # leases and locks also expire
            work()

    with suppress(RuntimeError):  # exiting
        _thread.start_new_thread(quietly, ())
