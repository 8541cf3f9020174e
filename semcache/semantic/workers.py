"""The threads that embed and search for async callers."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from semcache.driver import Driver
from semcache.support import forks

T = TypeVar("T")

# Few, because each competes with the event loop for the GIL, and the loop needs a core to itself.
# They are apart from the loop's own pool, so a queue of texts delays none of its blocking calls.
THREADS = 1 if (os.cpu_count() or 1) <= 2 else 2


class Workers:
    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "semcache-semantic")  # starts threads on demand

    async def run(self, io: Driver, function: Callable[..., T], *args: Any) -> T:
        return await io.offload(function, *args, on=self._pool)

    def close(self) -> None:
        """Let the threads go once they are idle. A call still in flight can start new ones."""
        pool = self._pool
        self.after_fork()
        pool.shutdown(wait=False)
