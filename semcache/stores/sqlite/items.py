"""The tables of a SQLite cache, and the steps that its transactions are made of.

Entries, tokens and feeds share the table `items`, and so one queue for eviction. A row expires at
`until`, and `used` is a counter that orders the rows from least to most recently used. A feed is
a head row and its records, which have the same name and a position above 0.

Leases and locks are both *holds*. They are kept in the table `holds`, where eviction can't reach
them. The table `writers` belongs to `restores.py`.

Each function here takes a connection that is already in a transaction.
"""

import json
import os
from collections.abc import Iterable
from hashlib import sha256
from sqlite3 import Connection
from typing import Literal

import msgspec

from semcache.stores.base import MAX_MARKS, Entry, Owner, Page, Scanned, Stale, Stamps, Stats
from semcache.stores.records import decode_entry
from semcache.stores.sqlite.file import Schema

SCHEMA = Schema(
    "cache",
    application_id=int.from_bytes(b"semC"),
    version=1,
    statements=(
        """CREATE TABLE items (
            name TEXT NOT NULL, position INTEGER NOT NULL, kind TEXT NOT NULL,
            until REAL NOT NULL, used INTEGER NOT NULL,
            namespace TEXT, tenant TEXT, user TEXT, tool TEXT, value BLOB NOT NULL,
            UNIQUE (name, position))""",
        "CREATE INDEX items_by_expiry ON items (until)",
        "CREATE INDEX items_by_use ON items (used)",
        """CREATE TABLE holds (
            name TEXT NOT NULL, holder TEXT NOT NULL, until REAL NOT NULL,
            PRIMARY KEY (name, holder)) WITHOUT ROWID""",
        "CREATE INDEX holds_by_expiry ON holds (until)",
    ),
    migrations=(
        "CREATE TABLE IF NOT EXISTS writers"
        " (id INTEGER PRIMARY KEY, count INTEGER NOT NULL, at REAL NOT NULL)",
    ),
)

# A token that has a writer's mark is "suspended", so a query for tokens takes it for missing.
RowKind = Literal["entry", "token", "suspended", "feed", "record"]

TOKEN_BYTES = 8  # of a token's value, and of each mark that follows it

_SWEEP = 16  # expired rows that one write removes
_SHRINK = 1024  # pages that one write gives back, after max_bytes was lowered

# A list of names is passed as one JSON parameter, so it can be of any length.
_NAMED = "name IN (SELECT value FROM json_each(?))"
_NEXT_USE = "(SELECT coalesce(max(used), 0) + 1 FROM items)"
# `Owner.covers` in SQL. Its four fields are the first parameters.
_OWNED = (
    "namespace = ?1 AND (?2 IS NULL OR tenant = ?2) AND (?3 IS NULL OR user = ?3)"
    " AND (?4 IS NULL OR tool = ?4)"
)


def _listed(names: Iterable[str]) -> str:
    return json.dumps(list(names))


def _value(db: Connection, name: str, kind: RowKind) -> bytes | None:
    row = db.execute(
        "SELECT CAST(value AS BLOB) FROM items WHERE name = ? AND position = 0 AND kind = ?",
        (name, kind),
    ).fetchone()
    return row[0] if row else None


def add(
    db: Connection,
    kind: RowKind,
    name: str,
    value: bytes,
    until: float,
    owner: Owner | None = None,
    position: int = 0,
) -> None:
    """Insert or replace a row, as the most recently used one."""
    whose = msgspec.structs.astuple(owner) if owner else (None,) * 4
    db.execute(
        f"INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, {_NEXT_USE}, ?, ?, ?, ?, ?)",
        (name, position, kind, until, *whose, value),
    )


def remove(db: Connection, names: Iterable[str]) -> None:
    db.execute(f"DELETE FROM items WHERE {_NAMED}", (_listed(names),))


def touch(db: Connection, names: Iterable[str], until: float = float("-inf")) -> None:
    """Make these rows the most recently used, and keep them at least until `until`."""
    db.execute(
        f"UPDATE items SET used = {_NEXT_USE}, until = max(until, ?)"
        f" WHERE {_NAMED} AND position = 0",
        (until, _listed(names)),
    )


def tokens(db: Connection, names: Iterable[str], until: float = float("-inf")) -> Stamps:
    """Return the values of those tokens that exist and won't expire before `until`."""
    rows = db.execute(
        f"SELECT name, lower(hex(value)) FROM items WHERE {_NAMED} AND position = 0"
        " AND kind = 'token' AND until >= ?",
        (_listed(names), until),
    )
    return dict(rows)


def changed(db: Connection, stamps: Stamps) -> str | None:
    """Return the name of a token that no longer has its stamp's value, or None if all do."""
    current = tokens(db, stamps) if stamps else {}
    return next((name for name, value in stamps.items() if current.get(name) != value), None)


def entry(db: Connection, key: str) -> Entry | Stale | None:
    """Look up an entry and check its stamps, as `Store.get` does."""
    found = decode_entry(_value(db, key, "entry") or b"")
    if found is None:
        return None
    token = changed(db, found.stamps)
    return found if token is None else Stale(token)


def mark(db: Connection, names: Iterable[str], holder: str, on: bool) -> None:
    """Put a holder's mark on tokens, or take it off.

    A token is deleted if it has too many marks, or lacks the one that is to be taken off.
    """
    own = sha256(holder.encode()).digest()[:TOKEN_BYTES]
    rows = db.execute(
        f"SELECT name, CAST(value AS BLOB) FROM items WHERE {_NAMED} AND position = 0",
        (_listed(names),),
    )
    for name, value in rows.fetchall():
        had = {value[at : at + TOKEN_BYTES] for at in range(TOKEN_BYTES, len(value), TOKEN_BYTES)}
        marks = had | {own} if on else had - {own}
        if len(marks) > MAX_MARKS or (not on and own not in had):
            remove(db, [name])
        else:
            db.execute(
                "UPDATE items SET kind = ?, value = ? WHERE name = ? AND position = 0",
                ("suspended" if marks else "token", value[:TOKEN_BYTES] + b"".join(marks), name),
            )


# Leases and locks. The holder column is `HOLDER|SECONDS`. A transaction may have thousands of
# holds on one name, so no step here reads them all.

_LENGTH = "CAST(substr(holder, instr(holder, '|') + 1) AS REAL)"
_OF_HOLDER = "holder BETWEEN :holder || '|' AND :holder || '}'"  # the character after the bar
_OF_NAMES = "name IN (SELECT value FROM json_each(:names))"


def is_held(db: Connection, names: Iterable[str], now: float, but_by: str = "") -> bool:
    """Return True if any of these names is under a hold, other than one of the holder `but_by`.

    If the clock was set back, holds have more than their length to go. They are cut to it.
    """
    values = {"names": _listed(names), "now": now, "holder": but_by}
    too_long = f"until > :now + {_LENGTH}"
    first = db.execute(
        f"SELECT {too_long} FROM holds"
        f" WHERE {_OF_NAMES} AND +until > :now AND NOT {_OF_HOLDER} LIMIT 1",
        values,
    ).fetchone()
    if first and first[0]:
        db.execute(
            f"UPDATE holds SET until = :now + {_LENGTH} WHERE {_OF_NAMES} AND {too_long}", values
        )
    return first is not None


def hold(db: Connection, names: list[str], holder: str, now: float, seconds: float) -> None:
    """Have a holder's hold on these names end in `seconds`. With 0, end it now."""
    db.execute(
        f"DELETE FROM holds WHERE {_OF_NAMES} AND {_OF_HOLDER}",
        {"names": _listed(names), "holder": holder},
    )
    if seconds <= 0:
        return
    db.execute(  # more expired holds go than new ones come
        "DELETE FROM holds WHERE (name, holder) IN"
        " (SELECT name, holder FROM holds WHERE until <= ? LIMIT ?)",
        (now, len(names) + _SWEEP),
    )
    db.execute(
        "INSERT OR REPLACE INTO holds SELECT value, ?, ? FROM json_each(?)",
        (f"{holder}|{min(seconds, 1e18)}", now + seconds, _listed(names)),
    )


# Feeds. A head row holds a random generation, which a purge replaces, and the position of the last
# record. A cursor is `GENERATION:POSITION`, of the last record that was read.

_GENERATION = 8  # bytes


def append(
    db: Connection, feed: str, record: bytes, owner: Owner, until: float, limit: int
) -> None:
    """Add a record to a feed, and drop those that are more than `limit` behind it."""
    head = _value(db, feed, "feed")
    if head is None:
        remove(db, [feed])  # records that outlived their head
        head = os.urandom(_GENERATION)
        add(db, "feed", feed, head, until)
    position = int.from_bytes(head[_GENERATION:]) + 1
    add(db, "record", feed, record, until, owner, position)
    _set_head(db, feed, head[:_GENERATION] + position.to_bytes(8))
    touch(db, [feed], until)
    db.execute(
        "DELETE FROM items WHERE name = ? AND position BETWEEN 1 AND ?", (feed, position - limit)
    )


def _set_head(db: Connection, feed: str, head: bytes) -> None:
    db.execute("UPDATE items SET value = ? WHERE name = ? AND position = 0", (head, feed))


def page(db: Connection, feed: str, cursor: str | None, count: int, now: float) -> Page:
    """Return the next records of a feed, as `SharedStore.read` does."""
    head = _value(db, feed, "feed")
    if head is None:
        return Page([], None, restarted=cursor is not None)
    generation = head[:_GENERATION].hex()
    known, _, position = (cursor or "").partition(":")
    rows = db.execute(
        "SELECT position, CAST(value AS BLOB) FROM items"
        " WHERE name = ? AND position > ? AND until > ? ORDER BY position LIMIT ?",
        (feed, int(position) if known == generation else 0, now, count),
    ).fetchall()
    last = rows[-1][0] if len(rows) == count else int.from_bytes(head[_GENERATION:])
    restarted = cursor is not None and known != generation
    return Page([record for _, record in rows], f"{generation}:{last}", restarted)


# The whole file


def pages(db: Connection) -> int:
    """Return how many of the file's pages are in use."""
    total, free = (
        db.execute(f"PRAGMA {count}").fetchone()[0] for count in ("page_count", "freelist_count")
    )
    return int(total - free)


def shed(db: Connection, now: float, budget: int, before: int) -> None:
    """Remove some expired rows, and then the least recently used until `budget` pages are left.

    `before` is the number of pages when the transaction began, which bounds the work.
    """
    expired = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE until <= ? LIMIT ?)"
    oldest = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items ORDER BY used LIMIT ?)"
    any_expired = db.execute(expired, (now, _SWEEP)).rowcount
    while pages(db) > max(budget, before - _SHRINK):
        any_expired = any_expired and db.execute(expired, (now, _SWEEP)).rowcount
        if not any_expired and not db.execute(oldest, (1,)).rowcount:
            return  # only leases are left


def feeds(db: Connection, owner: Owner) -> list[str]:
    query = f"SELECT DISTINCT name FROM items WHERE kind = 'record' AND {_OWNED}"
    return [name for (name,) in db.execute(query, msgspec.structs.astuple(owner))]


def purge(db: Connection, owner: Owner) -> int:
    """Delete the entries and feed records that `owner` covers, and count the entries."""
    whose = msgspec.structs.astuple(owner)
    for feed in feeds(db, owner):  # a new generation makes their readers start again
        if head := _value(db, feed, "feed"):
            _set_head(db, feed, os.urandom(_GENERATION) + head[_GENERATION:])
    db.execute(f"DELETE FROM items WHERE kind = 'record' AND {_OWNED}", whose)
    return db.execute(f"DELETE FROM items WHERE kind = 'entry' AND {_OWNED}", whose).rowcount


def unheld_tokens(db: Connection) -> set[str]:
    """Return the tokens of which no entry has a stamp."""
    rows = db.execute("SELECT name FROM items WHERE kind IN ('token', 'suspended')")
    names = {name for (name,) in rows}
    for (record,) in db.execute("SELECT CAST(value AS BLOB) FROM items WHERE kind = 'entry'"):
        if found := decode_entry(record):
            names.difference_update(found.stamps)
    return names


def scan(db: Connection, owner: Owner, after: str, count: int) -> Scanned:
    """Take one step of `Store.scan`, over the `count` names that follow `after`."""
    rows = db.execute(
        f"SELECT name, CASE WHEN kind = 'entry' AND {_OWNED} THEN CAST(value AS BLOB) END"
        " FROM items WHERE name > ?5 AND position = 0 ORDER BY name LIMIT ?6",
        (*msgspec.structs.astuple(owner), after, count),
    ).fetchall()
    found = [
        (name, held, changed(db, held.stamps) is None)
        for name, record in rows
        if record and (held := decode_entry(record))
    ]
    return found, rows[-1][0] if len(rows) == count else None


def stats(db: Connection, namespace: str, now: float) -> Stats:
    totals = Stats()
    for kind, tool, count, size in db.execute(
        "SELECT kind, coalesce(tool, ''), count(*), sum(length(value)) FROM items"
        " WHERE namespace = ? AND +until > ? GROUP BY 1, 2",
        (namespace, now),
    ):
        totals.bytes += size
        if kind == "entry":
            totals.entries += count
            totals.entries_by_tool[tool] = count
        else:
            totals.records += count
    return totals
