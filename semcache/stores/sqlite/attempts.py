"""The idempotency store in a SQLite file of its own. Nothing leaves it before it expires."""

from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from sqlite3 import Connection

from semcache.driver import Driver
from semcache.options import MEGABYTE
from semcache.stores.attempts import ABSENT, TAG
from semcache.stores.sqlite.database import PATIENT, Database
from semcache.stores.sqlite.file import Schema

SCHEMA = Schema(
    "idempotency store",
    application_id=int.from_bytes(b"semI"),
    version=1,
    statements=(
        "CREATE TABLE attempts (name TEXT PRIMARY KEY, until REAL NOT NULL, record BLOB NOT NULL)",
        "CREATE INDEX attempts_by_expiry ON attempts (until)",
    ),
)


class SQLiteAttempts:
    """Implements `stores.attempts.Attempts`. Every change is synced to disk."""

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._db = Database(path, SCHEMA, patience=PATIENT, wal_bytes=8 * MEGABYTE)
        self._clock = clock

    async def swap(
        self, io: Driver, name: str, accepted: Sequence[bytes], record: bytes, ttl: float
    ) -> bytes:
        def work(db: Connection) -> bytes:
            now = self._clock()
            row = db.execute(
                "SELECT CAST(record AS BLOB) FROM attempts WHERE name = ? AND until > ?",
                (name, now),
            ).fetchone()
            present: bytes = row[0] if row else ABSENT
            if present[:TAG] not in accepted:
                return present
            db.execute(  # the key's old record, and a few expired ones
                "DELETE FROM attempts WHERE name = ?"
                " OR rowid IN (SELECT rowid FROM attempts WHERE until <= ? LIMIT 16)",
                (name, now),
            )
            if record != ABSENT:
                db.execute("INSERT INTO attempts VALUES (?, ?, ?)", (name, now + ttl, record))
            return record

        return await self._db.write(io, work, durable=True)

    async def scan(self, io: Driver) -> AsyncIterator[tuple[str, bytes]]:
        after = ""

        def page(db: Connection) -> list[tuple[str, bytes]]:
            return db.execute(
                "SELECT name, CAST(record AS BLOB) FROM attempts WHERE name > ?"
                " ORDER BY name LIMIT 50",
                (after,),
            ).fetchall()

        while rows := await self._db.read(io, page, scan=True):
            after = rows[-1][0]
            for row in rows:
                yield row

    async def scrub(self, io: Driver) -> None:
        def sweep(db: Connection) -> None:
            db.execute("DELETE FROM attempts WHERE until <= ?", (self._clock(),))

        await self._db.write(io, sweep, durable=True)
        await self._db.scrub(io)

    def close(self) -> None:
        self._db.close()
