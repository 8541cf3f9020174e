"""Keeping a write running, in the recording's time, while reads begin beside it."""

import heapq
import threading
from collections.abc import Callable
from itertools import count

from semcache.evaluation.traces.records import Record

MAX_HELD = 64  # each waits in a thread

Play = Callable[[Record, Callable[[], object]], object]


class RunningWrites:
    """A read that overlaps a write may see either state, and the cache sends it to the tool.

    Played one after the other, the two would show stale hits that can't happen.
    """

    def __init__(self, play: Play) -> None:
        self._play = play
        self._order = count()
        self._begun: list[tuple[float, int, Record]] = []
        self._held: list[tuple[float, int, threading.Event, threading.Thread]] = []

    def add(self, write: Record) -> None:
        if write.time is not None and write.duration:
            heapq.heappush(self._begun, (write.time + write.duration, next(self._order), write))

    def advance(self, now: float) -> None:
        """End the writes that are over by now."""
        while self._held and self._held[0][0] <= now:
            _, _, release, thread = heapq.heappop(self._held)
            release.set()
            thread.join()

    def before_read(self, now: float) -> None:
        while self._begun and self._begun[0][2].time != now:  # a clock that stands shows no overlap
            end, order, write = heapq.heappop(self._begun)
            if end > now and len(self._held) < MAX_HELD:
                heapq.heappush(self._held, (end, order, *self._hold(write)))

    def _hold(self, write: Record) -> tuple[threading.Event, threading.Thread]:
        started, release = threading.Event(), threading.Event()

        def wait() -> None:
            started.set()
            release.wait()

        def run() -> None:
            try:
                self._play(write, wait)
            finally:
                started.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        started.wait()
        return release, thread
