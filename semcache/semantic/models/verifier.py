"""Asking a verifier about a pair: with a deadline, a memory, and no way to fail the call."""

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
from semcache.semantic.load_limit import Busy, Line
from semcache.semantic.models.nli import Entailment
from semcache.semantic.models.threads import OUR_CODE, USERS_CODE, holding_exit
from semcache.support import forks

log = logging.getLogger("semcache")

REMEMBERED = 10_000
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
        self._line = Line(MOST_RUNNING)

    async def score(self, io: Driver, a: str, b: str, within: float = math.inf) -> float | None:
        """None if the verifier failed or ran out of time. That is not remembered.

        Raises `Busy` if other callers are waiting, and an answer is unlikely `within` seconds.
        """
        key = hashlib.blake2b(ascii((a, b)).encode(), digest_size=16).digest()
        with self._lock:
            if key in self._scores:
                return self._scores[key]
        try:
            with self._line.joined(within), self._line.timing():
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
        deadline = time.monotonic() + self._timeout
        if io.is_async and inspect.iscoroutinefunction(self._function):
            answer = self._function(a, b)
        else:
            future = self._start(a, b, own_loop=not io.is_async)
            if not await io.wait(future, self._timeout):
                raise TimeoutError
            answer = future.result()
        if isinstance(answer, Exception):
            raise answer
        if inspect.isawaitable(answer):  # on the caller's loop, where its connections live
            return await _within(answer, deadline - time.monotonic())
        return answer

    def _start(self, a: str, b: str, own_loop: bool) -> Future[Any]:
        """Call on a daemon thread, since a stuck verifier must not keep the program from ending."""
        slots = self._slots
        future: Future[Any] = Future()

        def work() -> None:
            try:
                with holding_exit(OUR_CODE if type(self._function) is Entailment else USERS_CODE):
                    answer = self._function(a, b)
                if own_loop and inspect.isawaitable(answer):
                    answer = asyncio.run(_within(answer, self._timeout))
            except Exception as error:
                answer = error  # as a result: asyncio complains of an exception left unread
            finally:
                slots.release()
            future.set_result(answer)

        if not slots.acquire(blocking=False):
            raise TimeoutError
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(work,), name="semcache-verifier", daemon=True).start()
        return future


async def _within(answer: Awaitable[Any], seconds: float) -> Any:
    task = asyncio.ensure_future(answer)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done or task.cancelled():
        raise TimeoutError
    return task.result()


def _as_score(answer: Any) -> float:
    # Truthiness won't do: the text "no" is true.
    if not isinstance(answer, numbers.Real | np.bool_) or not 0 <= float(answer) <= 1:
        raise TypeError("a verifier must give a bool or a score from 0 to 1")
    return float(answer)
