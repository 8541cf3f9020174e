"""Loading each tool's models once, on a background thread.

The first calls wait for a limited time. While the models are still loading, or if they failed to
load, the tool is cached by exact matching only.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike

from semcache.driver import Driver
from semcache.errors import ModelError
from semcache.reasons import Reason
from semcache.semantic.matcher import Matcher
from semcache.semantic.models import manifests
from semcache.semantic.models.threads import holding_exit
from semcache.semantic.settings import Semantic
from semcache.support import forks
from semcache.support.threads import in_thread

# Seconds until a failed load is tried again. This is real time, as a replay's clock may leap.
RETRY_AFTER = 600.0
# How long first calls wait for a model, in seconds. It goes on loading behind them.
REMOTE_PATIENCE = 10.0  # for the hub, or for the user's own embedder
PATIENCE = 120.0  # while it loads from the disk

log = logging.getLogger("semcache")


@dataclass(slots=True)
class Load:
    """One attempt to load a matcher."""

    settings: Semantic  # held, so that its id stays its own
    awaited: bool  # whether calls still wait for it
    matcher: Matcher | None = None
    error: ModelError | None = None  # of this attempt or, while it runs, of the one before
    retry_at: float = float("inf")
    began: float = field(default_factory=time.monotonic)
    done: Future[None] = field(init=False)  # set by `start`

    def start(self) -> None:
        self.done = in_thread(self.run, name="semcache-load")

    def run(self) -> None:
        """Load the models, and set either `matcher` or `error`. Blocks."""
        try:
            with holding_exit():
                matcher = Matcher(self.settings)
            with holding_exit():  # on macOS, FAISS must come after PyTorch
                import_module("semcache.semantic.index.shortlists")
            self.matcher, self.error = matcher, None
        except BaseException as error:  # even an embedder's SystemExit must not end the caller
            named = isinstance(error, ModelError)
            self.error = ModelError(str(error) if named else f"can't load the model: {error!r}")
            self.retry_at = time.monotonic() + RETRY_AFTER

    async def wait(self, io: Driver) -> None:
        """Wait for the attempt to end, but not past a deadline that all its callers share."""
        while self.awaited and not self.done.done():
            is_users_own = not isinstance(self.settings.model, str | PathLike | None)
            remote = is_users_own or manifests.downloads  # a download may begin at any time
            left = self.began + (REMOTE_PATIENCE if remote else PATIENCE) - time.monotonic()
            if left <= 0:
                self.awaited = False
            else:
                await io.wait(self.done, min(left, 1.0))


class Loader:
    """Keeps the latest attempt to load each tool's matcher, and reports each failure once."""

    def __init__(self, notify: Callable[[str, Reason, str], None]) -> None:
        self._notify = notify
        self._loads: dict[int, Load] = {}  # by id, as settings may hold an unhashable embedder
        self._reported: set[str] = set()
        self._lock = threading.Lock()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        # An unfinished load has lost its thread.
        self._loads = {key: load for key, load in self._loads.items() if load.matcher}

    def load(self, settings: Semantic, wait: bool) -> None:
        """Start loading ahead of the first call. With `wait`, block, and raise any failure."""
        load = self._start(settings, awaited=wait, retry=wait)
        if wait:
            load.done.result()
            if load.error:
                raise load.error

    async def get(self, io: Driver, tool: str, settings: Semantic) -> Load:
        """Return the attempt for a call to use. Its `matcher` is None unless that has loaded."""
        load = self._loads.get(id(settings))
        if load and load.matcher:
            return load
        # Only the first attempt keeps callers waiting.
        load = self._start(settings, awaited=load is None, retry=False)
        await load.wait(io)
        if load.error:
            self._report(tool, str(load.error))
        return load

    def _start(self, settings: Semantic, *, awaited: bool, retry: bool) -> Load:
        """Start an attempt if none was made or a retry is due, and return the latest one."""
        with self._lock:
            last = self._loads.get(id(settings))
            if last:
                failed = last.done.done() and not last.matcher
                if not (failed and (retry or time.monotonic() >= last.retry_at)):
                    return last
            load = Load(settings, awaited, error=last.error if last else None)
            load.start()
            self._loads[id(settings)] = load
            return load

    def _report(self, tool: str, message: str) -> None:
        with self._lock:
            if message in self._reported:
                return
            self._reported.add(message)
        log.warning("Semantic matching is off for %s; exact caching goes on: %s", tool, message)
        self._notify(tool, "model_unavailable", message)
