"""The threads that embed and search, so that an event loop is never blocked by a model.

They also embed a query in the background while its tool runs.
"""

import itertools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import copy_context
from functools import partial
from queue import Empty, PriorityQueue
from time import perf_counter
from typing import Any, TypeVar

from semcache.driver import Driver
from semcache.semantic.load_limit import Busy, ModelQueue
from semcache.support import forks

T = TypeVar("T")

# Few, because each competes with the event loop for the GIL, and the loop needs a core to itself.
# They are apart from the loop's own pool, so a queue of texts delays none of its blocking calls.
THREADS = 1 if (os.cpu_count() or 1) <= 2 else 2
REMOTE_THREADS = 32  # waiting for a service takes no core
IDLE_SECONDS = 2.0  # after which a thread ends

_UNDER_WAY, _NEW, _BACKGROUND = range(3)  # the order in which jobs are taken
_Job = tuple[int, int, Future[Any], Callable[[], Any]]


class _Pool:
    """Daemon threads. The standard pool has no priorities, and an exit waits for all its jobs."""

    def __init__(self, threads: int) -> None:
        self.jobs: PriorityQueue[_Job] = PriorityQueue()
        self._most, self._threads = threads, 0
        self._lock = threading.Lock()
        self._order = itertools.count()

    def submit(self, rank: int, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._threads < min(self._most, self.jobs.unfinished_tasks + 1):
                threading.Thread(target=self._work, name="semcache-semantic", daemon=True).start()
                self._threads += 1
            self.jobs.put((rank, next(self._order), future, partial(copy_context().run, function)))
        return future

    def _work(self) -> None:
        while True:
            try:
                self._do(*self.jobs.get(timeout=IDLE_SECONDS)[2:])
            except Empty:
                with self._lock:
                    if self.jobs.empty():
                        self._threads -= 1
                        return

    def _do(self, future: Future[T], function: Callable[[], T]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
        self.jobs.task_done()


class _Lane(Executor):
    def __init__(self, pool: _Pool, rank: int) -> None:
        self._pool, self._rank = pool, rank

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._pool.submit(self._rank, partial(function, *args, **kwargs))


class ThreadPools:
    """A pool of threads for one kind of model, and the queue of callers that wait for it.

    A sync caller works on its own thread, but is counted and turned away all the same.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._pool = _Pool(self._threads)
        self._queue = ModelQueue(self._threads)

    @property
    def idle(self) -> bool:
        return not (self._queue or self._pool.jobs.unfinished_tasks)

    async def run(self, io: Driver, function: Callable[..., T], *args: Any) -> T:
        """Do a short step of a search that is under way, ahead of the embeddings."""
        return await io.offload(function, *args, on=_Lane(self._pool, _UNDER_WAY))

    async def run_within(self, io: Driver, seconds: float, function: Callable[[], T]) -> T:
        """Embed. Raises `Busy` if, because of other callers, that would take longer than this."""
        with self._queue.joined(seconds) as deadline:
            return await io.offload(self._embed, function, deadline, on=_Lane(self._pool, _NEW))

    def start_within(self, seconds: float, function: Callable[[], T]) -> Future[T] | None:
        """Embed in the background, unless the queue is too long for that to be done in time."""
        ahead = max(self._pool.jobs.unfinished_tasks, len(self._queue))
        if ahead and self._queue.would_take(ahead) > seconds:
            return None
        return self._pool.submit(_BACKGROUND, partial(self._embed, function, math.inf))

    def _embed(self, function: Callable[[], T], deadline: float) -> T:
        if perf_counter() > deadline:
            raise Busy
        with self._queue.timing():
            return function()
