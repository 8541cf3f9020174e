"""Keeps a write running, in the recording's time, while reads begin beside it.

A read that overlaps a write may see either state, so the cache sends it to the tool. Played one
after the other, the two would show stale hits that can't happen.
"""

import heapq
import threading
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from semcache.evaluation.traces.records import Record

MAX_HELD = 64  # writes that are kept running at once, each in a thread

# Plays a write, whose tool calls the given function and so waits until the write is to end.
Play = Callable[[Record, Callable[[], object]], object]


class _Begun(NamedTuple):
    """A write that was played, and may still be running by the recording's clock."""

    end: float
    order: int  # breaks ties in the heap
    write: Record


class _Held(NamedTuple):
    """A write that is kept running in a thread until `release` is set."""

    end: float
    order: int
    release: threading.Event
    thread: threading.Thread


class RunningWrites:
    """The writes that have begun and not yet ended, by the recording's clock."""

    def __init__(self, play: Play) -> None:
        self._play = play
        self._order = count()
        self._begun: list[_Begun] = []
        self._held: list[_Held] = []

    def add(self, write: Record) -> None:
        """Note a write that was just played."""
        if write.time is not None and write.duration:
            heapq.heappush(
                self._begun, _Begun(write.time + write.duration, next(self._order), write)
            )

    def advance(self, now: float) -> None:
        """End the writes that are over by now."""
        while self._held and self._held[0].end <= now:
            held = heapq.heappop(self._held)
            held.release.set()
            held.thread.join()

    def before_read(self, now: float) -> None:
        """Start again, and hold open, each write that is still running as a read begins."""
        # A clock that stands still shows no overlap.
        while self._begun and self._begun[0].write.time != now:
            begun = heapq.heappop(self._begun)
            if begun.end > now and len(self._held) < MAX_HELD:
                heapq.heappush(self._held, self._hold(begun))

    def _hold(self, begun: _Begun) -> _Held:
        """Play a write in a thread, and return once its tool is waiting."""
        started, release = threading.Event(), threading.Event()

        def wait() -> None:
            started.set()
            release.wait()

        def run() -> None:
            try:
                self._play(begun.write, wait)
            finally:
                started.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        started.wait()
        return _Held(begun.end, begun.order, release, thread)
