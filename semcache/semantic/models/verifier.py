"""Asking a verifier, which is a second model or the user's function, if two texts mean the same.

Each question has a time-out, answers are remembered, and a failure only makes the call a miss.
"""

import asyncio
import contextvars
import hashlib
import inspect
import logging
import math
import numbers
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from cachetools import LRUCache

from semcache.driver import Driver
from semcache.semantic.load_limit import Busy, ModelQueue
from semcache.semantic.models.nli import Entailment
from semcache.semantic.models.threads import OUR_CODE, USERS_CODE, holding_exit
from semcache.support import forks
from semcache.support.threads import in_thread

log = logging.getLogger("semcache")

REMEMBERED = 10_000  # the most scores that are kept
MOST_RUNNING = 32  # past this a verifier is stuck or swamped, and more threads would not help


class Verifier:
    """Wraps a function of two texts, sync or async, that gives a bool or a score from 0 to 1."""

    def __init__(self, function: Callable[[str, str], Any], timeout: float) -> None:
        self._function = function
        self._timeout = timeout
        self._scores: LRUCache[bytes, float] = LRUCache(REMEMBERED)
        self._warned = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(MOST_RUNNING)
        self._queue = ModelQueue()

    async def score(self, io: Driver, a: str, b: str, within: float = math.inf) -> float | None:
        """Return the pair's score, or None if the verifier failed or ran out of time.

        Raises `Busy` if another caller has already waited for longer than `within` seconds.
        """
        key = hashlib.blake2b(ascii((a, b)).encode(), digest_size=16).digest()
        with self._lock:
            if key in self._scores:
                return self._scores[key]
        try:
            with self._queue.joined(within):
                score = _as_score(await self._ask(io, a, b))
        except Busy:
            raise
        except Exception as error:
            # Only the type is logged, as the message may quote the texts.
            level = logging.DEBUG if self._warned else logging.WARNING
            log.log(level, "the verifier failed (%s), so the tool runs", type(error).__name__)
            self._warned = True
            return None
        with self._lock:
            self._scores[key] = score
        return score

    async def _ask(self, io: Driver, a: str, b: str) -> Any:
        """Return whatever the function answers. Raise what it raises, or `TimeoutError`."""
        deadline = time.monotonic() + self._timeout
        if io.is_async and inspect.iscoroutinefunction(self._function):
            answer = self._function(a, b)
        else:
            future = self._start(a, b, own_loop=not io.is_async)
            if not await io.wait(future, self._timeout):
                raise TimeoutError
            if not isinstance(future.exception(), Exception | None):
                raise RuntimeError  # its SystemExit, say, must not end the caller
            answer = future.result()
        if inspect.isawaitable(answer):  # on the caller's loop, where its connections live
            return await _within(answer, deadline - time.monotonic())
        return answer

    def _start(self, a: str, b: str, own_loop: bool) -> Future[Any]:
        """Call on a daemon thread, since a stuck verifier must not keep the program from ending."""
        if not self._slots.acquire(blocking=False):
            raise TimeoutError
        slots = self._slots

        def work() -> Any:
            try:
                with holding_exit(OUR_CODE if type(self._function) is Entailment else USERS_CODE):
                    answer = self._function(a, b)
                if own_loop and inspect.isawaitable(answer):
                    return asyncio.run(_within(answer, self._timeout))
                return answer
            finally:
                slots.release()

        return in_thread(contextvars.copy_context().run, work, name="semcache-verifier")


async def _within(answer: Awaitable[Any], seconds: float) -> Any:
    """Await an answer, or raise `TimeoutError` on time even if it ignores its cancellation."""
    task = asyncio.ensure_future(answer)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done or task.cancelled():
        raise TimeoutError
    return task.result()


def _as_score(answer: Any) -> float:
    """Check a verifier's answer, and return it as a score."""
    # Truthiness won't do: the text "no" is true.
    if not isinstance(answer, numbers.Real | np.bool_) or not 0 <= float(answer) <= 1:
        raise TypeError("a verifier must give a bool or a score from 0 to 1")
    return float(answer)
