"""Noticing that the file has lost this process's invalidations, as when a backup is restored.

Each writing process counts its invalidations in its own row of the table `writers`, and keeps
the last count in memory. A file with a lower count has gone back in time and may hold entries
that were invalidated since, so the process empties it.
"""

import os
from sqlite3 import Connection
from typing import NamedTuple

_WRITERS = 1000  # that are remembered; to one that has been forgotten, the file seems restored


class WriteCount(NamedTuple):
    """How many invalidations one process has made."""

    writer: int
    total: int


class RestoreCheck:
    """This process's side of the count."""

    def __init__(self) -> None:
        self._salt = int.from_bytes(os.urandom(7))
        self.last: WriteCount | None = None  # the latest that is known to be committed

    def count_write(self, db: Connection, now: float) -> WriteCount:
        """Count an invalidation in its transaction, first emptying a file that was restored."""
        if was_restored(db, self.last):
            db.execute("DELETE FROM items")
        writer = self._salt + os.getpid()  # a forked child has its own
        total = _stored_total(db, writer) + 1
        if total == 1:
            db.execute(
                "DELETE FROM writers WHERE id IN"
                " (SELECT id FROM writers ORDER BY at DESC LIMIT -1 OFFSET ?)",
                (_WRITERS,),
            )
        if self.last and self.last.writer == writer:
            total = max(total, self.last.total + 1)
        db.execute("INSERT OR REPLACE INTO writers VALUES (?, ?, ?)", (writer, total, now))
        return WriteCount(writer, total)

    def committed(self, count: WriteCount) -> None:
        """Remember a count once its transaction has committed. Threads may report out of order."""
        last = self.last
        self.last = max(last, count) if last and last.writer == count.writer else count


def was_restored(db: Connection, last: WriteCount | None) -> bool:
    """Return True if the file lacks this count, which must be from before the transaction began."""
    return last is not None and _stored_total(db, last.writer) < last.total


def _stored_total(db: Connection, writer: int) -> int:
    row = db.execute("SELECT count FROM writers WHERE id = ?", (writer,)).fetchone()
    return row[0] if row else 0
