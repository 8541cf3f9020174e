"""Noticing that the file has lost this process's invalidations, as when a backup is restored.

Each writing process counts its invalidations in a row of its own. Older releases ignore the table.
"""

import os
from sqlite3 import SQLITE_ERROR, Connection, OperationalError

_WRITERS = 1000  # that are remembered; to one that has been forgotten, the file seems restored

Mark = tuple[int, int]  # a writer, and how many invalidations it has made


class Witness:
    def __init__(self) -> None:
        self._salt = int.from_bytes(os.urandom(7))
        self.last: Mark | None = None  # set once it is committed

    def sign(self, db: Connection, now: float) -> Mark:
        """Count an invalidation, having emptied the file if it lacks an earlier one."""
        if not holds(db, self.last):
            db.execute("DELETE FROM items")
        writer = self._salt + os.getpid()  # a forked child has its own
        db.execute(
            "CREATE TABLE IF NOT EXISTS writers"
            " (id INTEGER PRIMARY KEY, count INTEGER NOT NULL, at REAL NOT NULL)"
        )
        count = _count(db, writer) + 1
        if count == 1:
            db.execute(
                "DELETE FROM writers WHERE id IN"
                " (SELECT id FROM writers ORDER BY at DESC LIMIT -1 OFFSET ?)",
                (_WRITERS,),
            )
        if self.last and self.last[0] == writer:
            count = max(count, self.last[1] + 1)
        db.execute("INSERT OR REPLACE INTO writers VALUES (?, ?, ?)", (writer, count, now))
        return writer, count

    def committed(self, mark: Mark) -> None:
        last = self.last
        self.last = max(last, mark) if last and last[0] == mark[0] else mark


def holds(db: Connection, mark: Mark | None) -> bool:
    """Whether the file has this mark, which must have been read before the transaction began."""
    return mark is None or _count(db, mark[0]) >= mark[1]


def _count(db: Connection, writer: int) -> int:
    try:
        row = db.execute("SELECT count FROM writers WHERE id = ?", (writer,)).fetchone()
    except OperationalError as error:
        if error.sqlite_errorcode != SQLITE_ERROR:  # which is no such table
            raise
        return 0
    return row[0] if row else 0
