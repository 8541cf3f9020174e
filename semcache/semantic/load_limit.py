"""Load shedding: deciding when a call should skip the search, and just run its tool.

A search can be slower than the tool for two reasons:

- Other callers are waiting for the same model. `ModelQueue` watches for that, and is what limits
  the calls that always need an embedding, as in search mode or with a judge.
- The guard is Python, so all callers take turns at it. If N callers use a tool that takes T
  seconds, one call ends every T / N seconds, and a search that takes longer slows them all.
  `LoadLimit` keeps the lookups by terms within a share of that interval.

Nothing here locks: a lost update only blurs an estimate.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

UNKNOWN_TOOL = 10.0  # seconds that a tool is taken to last until it has been timed
QUICKEST_TOOL = 0.005  # below this, timings are mostly the scheduler's noise
# Each call adds to the time that searches may use: this share of the interval between calls, less
# the seconds reserved for the exact tier and the program, but no less than the least share.
SHARE = 0.6
RESERVE = 0.00035
LEAST_SHARE = 0.06
BURST = 0.5  # of the tool's time, by which searches may overspend
RELAXED = 0.008  # an interval that leaves time for embeddings which no answer depends on
LONGEST_STEP = 0.01  # past this it was a pause of the whole process, such as a collection
SATURATED = 0.8  # of one core
SPARSE = 0.0025  # seconds between calls, at which searching can't be what saturates it
LINGER = 1.0  # seconds beyond a run of the tool for which a crowd is believed to be there still


class Busy(Exception):
    """The call should run its tool without searching."""


class Timed(Protocol):
    """A call, of which only its tool's usual duration matters here. None until that is known."""

    @property
    def tool_seconds(self) -> float | None: ...


class Arrival(NamedTuple):
    """The counts and clocks at the start of a call, to compare with those at its end."""

    begun: int  # calls that had begun a search
    ended: int  # and that had ended a run of their tool
    time: float
    cpu_time: float
    cpu_clock: Callable[[], float]  # of the event loop, or of all threads


def tool_seconds(query: Timed) -> float:
    """Return the seconds that a hit would save, which is the most that a search may cost."""
    return UNKNOWN_TOOL if query.tool_seconds is None else max(query.tool_seconds, QUICKEST_TOOL)


class ModelQueue:
    """The callers that are waiting for one model.

    How long the first of them has waited is a fair guess at how long a newcomer would.
    """

    def __init__(self) -> None:
        self._joined_at: dict[object, float] = {}  # oldest first

    def __len__(self) -> int:
        return len(self._joined_at)

    @contextmanager
    def joined(self, seconds: float) -> Iterator[float]:
        """Join the queue for a block, and yield the job's deadline. A lone caller has none.

        Raises `Busy` if another caller has already waited for longer than `seconds`.
        """
        now, others = time.perf_counter(), list(self._joined_at.values())
        if others and now - others[0] > seconds:
            raise Busy
        place = object()
        self._joined_at[place] = now
        try:
            yield now + seconds if others else math.inf
        finally:
            del self._joined_at[place]


class LoadLimit:
    """A token bucket for the time that searches take.

    Each call earns a share of the interval between calls, and each search spends what it took.
    A caller that has the cache to itself is never limited.
    """

    def __init__(self) -> None:
        self._begun = self._ended = 0
        self._crowded_until = 0.0
        self._interval = 0.0
        self._debt = 0.0

    @property
    def crowded(self) -> bool:
        """Whether calls have recently overlapped."""
        return time.monotonic() < self._crowded_until

    @property
    def can_parse(self) -> bool:
        """Whether there is time to parse a text that no caller is waiting for."""
        return self._debt <= self._interval or not self.crowded

    @property
    def can_embed(self) -> bool:
        """Whether there is time to embed such a text, which takes the GIL many times."""
        return (self._interval > RELAXED and self.can_parse) or not self.crowded

    def arrive(self, is_async: bool) -> Arrival:
        """Note that a call has begun. Pass what this returns to `leave`."""
        self._begun += 1
        earned = max(SHARE * self._interval - RESERVE, LEAST_SHARE * self._interval)
        self._debt = max(0.0, self._debt - earned) if self.crowded else 0.0
        clock = time.thread_time if is_async else time.process_time
        return Arrival(self._begun, self._ended, time.monotonic(), clock(), clock)

    def admit(self, query: Timed) -> None:
        """Raise `Busy` if earlier searches have overspent by more than this one could save."""
        if self._debt > BURST * tool_seconds(query):
            raise Busy

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Count the time that a block takes. It must not suspend."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self._debt += min(time.perf_counter() - began, LONGEST_STEP)

    def leave(self, query: Timed, arrival: Arrival) -> bool:
        """Note that a call's tool has run, and return True if it had the cache to itself."""
        alone = (arrival.begun, arrival.ended) == (self._begun, self._ended)
        self._ended += 1
        if alone:
            self._crowded_until = 0.0
        elif query.tool_seconds is not None:
            crowded, interval = self.crowded, tool_seconds(query) / (self._ended - arrival.ended)
            if self._saturated(arrival):  # the tool then seems slower the more that we search
                interval = min(interval, self._interval if crowded else 0.0)
            self._interval += (interval - self._interval) / (8 if crowded else 1)
            self._crowded_until = time.monotonic() + query.tool_seconds + LINGER
        return alone

    def _saturated(self, since: Arrival) -> bool:
        """Return True if calls came in quick succession, and kept a whole core busy."""
        seconds = time.monotonic() - since.time
        frequent = seconds < SPARSE * (self._begun - since.begun)
        return frequent and since.cpu_clock() - since.cpu_time > SATURATED * seconds
