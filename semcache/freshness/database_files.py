"""How the `files` probe tells that a SQLite or DuckDB database has changed.

A database differs from other files in two ways. In WAL mode a commit goes to a second file, its
log. And it must never be opened here: closing a file drops every lock that the process holds on
it, which would let another writer corrupt it.
"""

import os
import time

_SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb")
LOGS = ("-wal", "-journal", ".wal")  # added to the database's name; the last is DuckDB's
_INDEX = "-shm"  # shared memory, which readers change too
_TICK = 0.02  # seconds; the most that the clock of a modern file system lags


def is_named_like_one(path: str) -> bool:
    """Return True if the name is that of a database, or of a file that belongs to one."""
    return path.lower().endswith((*_SUFFIXES, *LOGS, _INDEX))


def has_log(path: str) -> bool:
    return any(os.path.exists(path + suffix) for suffix in LOGS)


def is_scratch(path: str, status: os.stat_result) -> bool:
    """Return True if a file holds no data, and comes and goes with connections."""
    return path.endswith(_INDEX) or (path.endswith(LOGS) and not status.st_size)


def facts(path: str, status: os.stat_result, recent: float) -> list[object]:
    """Return facts that change with each commit, or none if a commit could go unseen.

    It blocks for up to `_TICK` seconds.
    A file that changed less than `recent` seconds ago may be in the middle of a commit.
    """
    age = time.time() - status.st_mtime
    if age < recent and not status.st_mtime_ns % 10**9:
        return []  # on this file system another commit may get the same time
    if abs(age) < _TICK:
        time.sleep(_TICK - age)  # so that any commit after the probe has a later time
    # A connection sets the owner of a log as it opens, which moves the log's ctime.
    changed = 0 if path.endswith(LOGS) else status.st_ctime_ns
    # A commit becomes visible a moment after its last write. So a result from that moment is
    # fetched once more, when the file has settled.
    settled = age >= recent
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed, settled]
