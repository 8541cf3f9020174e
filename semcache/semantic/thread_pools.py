"""The threads that embed and search, so that an event loop is never blocked by a model.

They also embed a query in the background while its tool runs. They are apart from the loop's own
pool, so a queue of texts delays none of the program's blocking calls.
"""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import copy_context
from functools import partial
from queue import Empty, Queue
from typing import Any, TypeVar

from semcache.driver import Driver
from semcache.semantic.load_limit import Busy, ModelQueue
from semcache.support import forks
from semcache.support.threads import in_thread

T = TypeVar("T")

# Few, because each competes with the event loop for the GIL, and the loop needs a core to itself.
THREADS = 1 if (os.cpu_count() or 1) <= 2 else 2
REMOTE_THREADS = 32  # waiting for a service takes no core
MOST_JOBS = 64  # embeddings that may be running or queued for one kind of model
IDLE_SECONDS = 2.0  # after which a thread ends


class _DaemonPool(Executor):
    """A pool that runs jobs in order, each with its caller's context variables.

    An exit waits for every job of a standard `ThreadPoolExecutor`, so a user's embedder that hangs
    on the network would keep the program from ending. It doesn't wait for these threads.
    """

    def __init__(self, most_threads: int) -> None:
        self._most_threads = most_threads
        self._threads = 0
        self._jobs: Queue[tuple[Future[Any], Callable[[], Any]]] = Queue()
        self._lock = threading.Lock()

    @property
    def unfinished(self) -> int:
        """How many jobs are running or queued."""
        return self._jobs.unfinished_tasks

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._threads < min(self._most_threads, self.unfinished + 1):
                in_thread(self._work, name="semcache-semantic")
                self._threads += 1
            self._jobs.put((future, partial(copy_context().run, function, *args, **kwargs)))
        return future

    def _work(self) -> None:
        while True:
            try:
                self._run_next()
            except Empty:
                with self._lock:
                    if self._jobs.empty():
                        self._threads -= 1
                        return

    def _run_next(self) -> None:
        """Run one job, or raise `Empty` if none comes."""
        future, function = self._jobs.get(timeout=IDLE_SECONDS)
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
        self._jobs.task_done()


class ThreadPools:
    """The threads for one kind of model, and the queue of callers that wait for it.

    A sync caller works on its own thread, but it queues and is turned away all the same.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._queue = ModelQueue()
        self._embeddings = _DaemonPool(self._threads)
        self._steps = _DaemonPool(self._threads)

    @property
    def idle(self) -> bool:
        """Whether nobody is using the model or waiting for it."""
        return not (self._queue or self._embeddings.unfinished)

    async def run(self, io: Driver, function: Callable[..., T], *args: Any) -> T:
        """Do a short step of a search that is under way. It never queues behind embeddings."""
        return await io.offload(function, *args, on=self._steps)

    async def run_within(self, io: Driver, seconds: float, function: Callable[[], T]) -> T:
        """Run a job that embeds. Raise `Busy` if other callers delay it for longer than this."""
        if self._embeddings.unfinished >= MOST_JOBS:
            raise Busy
        with self._queue.joined(seconds) as deadline:
            return await io.offload(_unless_late, function, deadline, on=self._embeddings)

    def start(self, function: Callable[[], T]) -> Future[T] | None:
        """Start a job that embeds in the background. Return None if there is no room for it."""
        if self._embeddings.unfinished >= MOST_JOBS:
            return None
        return self._embeddings.submit(function)


def _unless_late(function: Callable[[], T], deadline: float) -> T:
    if time.perf_counter() > deadline:
        raise Busy
    return function()
