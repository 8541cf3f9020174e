"""Share labels between processes, through one feed in the shared store for each judge."""

import contextlib
import hashlib
import secrets
import threading
import time
from typing import Literal

import msgspec

from semcache.driver import Driver
from semcache.semantic.judge.labels import Label
from semcache.stores import names
from semcache.stores.base import Owner, SharedStore
from semcache.support import forks

KEPT = 5000  # the newest labels, which the feed keeps
KEPT_SECONDS = 7 * 86_400.0
PAGE = 128  # records in one read
PAUSE = 0.25  # real seconds between reads, and so how long another worker's alarm may take
ABANDONED = 30.0  # seconds after which a read that never ended no longer blocks the next


class _Record(msgspec.Struct, array_like=True, gc=False):
    """One label in a feed, numbered by the process that wrote it."""

    version: Literal[2]
    writer: str
    number: int
    label: Label


def hashed(*parts: object) -> str:
    """Return a short hash of some values. It names stored feeds, so it must not change."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


class LabelFeed:
    """Appends this process's labels to a feed, and reads those of the others.

    With `eager` it reads on every call, with no pause, so that a seeded run is repeatable.
    """

    def __init__(self, store: SharedStore, namespace: str, judge: str, eager: bool) -> None:
        self._store = store
        self._name = names.labels(hashed(namespace, "judges"), judge)
        self._pause = 0.0 if eager else PAUSE
        self._cursor: str | None = None
        # The last number of each writer whose labels were learned from directly: this process,
        # and those that it was forked from.
        self._written: dict[str, int] = {}
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._writer = secrets.token_hex(8)
        self._lock = threading.Lock()
        self._next_read = 0.0

    async def publish(self, io: Driver, label: Label, owner: Owner) -> None:
        with self._lock:
            number = self._written[self._writer] = self._written.get(self._writer, 0) + 1
        record = _Record(version=2, writer=self._writer, number=number, label=label)
        data = msgspec.msgpack.encode(record)
        await self._store.append(io, self._name, data, owner, KEPT_SECONDS, KEPT)

    async def read_new(self, io: Driver) -> tuple[list[bytes], bool]:
        """Return the records since the last read, and whether they replace all earlier ones.

        They do after a purge, for example. Within `PAUSE` of the last read, nothing is returned.
        """
        if time.monotonic() < self._next_read:
            return [], False
        self._next_read = time.monotonic() + ABANDONED  # one reader at a time
        try:
            cursor, restarted = self._cursor, False
            records: list[bytes] = []
            while True:
                page = await self._store.read(io, self._name, cursor, PAGE)
                if page.restarted:
                    records, restarted = [], True
                records += page.records
                cursor = page.cursor
                if len(page.records) < PAGE:
                    self._cursor = cursor
                    return records, restarted
        finally:
            self._next_read = time.monotonic() + self._pause

    def labels(self, records: list[bytes], *, own: bool) -> list[Label]:
        """Decode other processes' labels, and with `own` ours too. Skip any that can't be read."""
        labels = []
        for data in records:
            with contextlib.suppress(ValueError):
                record = msgspec.msgpack.decode(data, type=_Record)
                if own or record.number > self._written.get(record.writer, 0):
                    labels.append(record.label)
        return labels
