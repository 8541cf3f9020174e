"""Keeping the garbage collector out of the stores.

The collector may close an abandoned call at any point of any thread, perhaps while that thread is
halfway through a change to a store. The call then releases its lease or lock, which could deadlock
or corrupt that change. So a store checks `collector.running`, and if it is set leaves the release
for later or hands it to `elsewhere`.
"""

import gc
import threading
from collections.abc import Callable
from contextlib import suppress

from semcache.support.threads import start_without_locks


class _Collector(threading.local):
    running = False  # whether this thread is inside a garbage collection

    def note(self, phase: str, info: object) -> None:
        self.running = phase == "start"


collector = _Collector()
gc.callbacks.append(collector.note)


def elsewhere(release: Callable[[], object]) -> None:
    """Release a lease, lock or claim on another thread. If that fails, it is left to expire."""

    def quietly() -> None:
        with suppress(Exception):
            release()

    with suppress(RuntimeError):  # the program is exiting
        start_without_locks(quietly)
