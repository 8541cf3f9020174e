"""`cache.transaction()`: a block in which writes count as running until the block ends.

A write tool may return before the database commits. If its lease ended then, another caller could
read the old row and store it. So inside this block a write hands the ending of its lease to the
`OpenTransaction`, which carries it out when the outermost block is left.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Self

from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import ConfigError
from semcache.support import forks
from semcache.support.blocks import Block, BlockVar
from semcache.support.generators import is_sync_dependency

# Ends a write, given the exception that ended its transaction. It may be called again.
Ending = Callable[[Driver, BaseException | None], Flow[None]]


class OpenTransaction:
    """What the nested blocks of one transaction share."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """Start empty. A forked child leaves the ending of the writes to its parent."""
        self.blocks = 0  # how many are open
        self._endings: deque[Ending] = deque()
        self._lock = threading.RLock()

    def keep(self, ending: Ending) -> bool:
        """Take over the ending of a write. Return False if the transaction is over."""
        with self._lock:
            if self.blocks:
                self._endings.append(ending)
            return self.blocks > 0

    def count(self, change: int) -> deque[Ending]:
        """Count a block's entry (1) or exit (-1), and return the endings that are now due."""
        with self._lock:
            self.blocks = max(self.blocks + change, 0)
            return deque() if self.blocks else self._endings


Current = BlockVar[OpenTransaction]  # holds the transaction that the running code is in


class Transaction:
    """The context manager that `cache.transaction()` returns, for `with` or `async with`."""

    def __init__(self, current: Current) -> None:
        self._current = current
        self._entered: list[Block[OpenTransaction]] = []

    def __enter__(self) -> Self:
        if is_sync_dependency():
            raise ConfigError(
                "cache.transaction() in a sync dependency can't reach the request, which runs in "
                "another context; make the dependency `async def`, or open it in the endpoint"
            )
        outer = self._current.get()
        shared = outer if outer and outer.blocks else OpenTransaction()
        self._entered.append(self._current.enter(shared, sys._getframe()))
        shared.count(1)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run(self._leave(SYNC, error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._leave(ASYNC.after(error), error)

    async def _leave(self, io: Driver, error: BaseException | None) -> None:
        shared = self._current.exit(self._entered)
        assert shared
        due = shared.count(-1)

        async def end(io: Driver) -> None:
            while due:
                await due[0](io, error)
                due.popleft()

        try:
            if due:
                await io.protect(end(io))
        except BaseException:  # an interrupt must not leave a lease behind
            run(end(SYNC))
            raise
