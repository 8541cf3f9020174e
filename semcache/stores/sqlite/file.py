"""Opening a SQLite file: creating it if it is new, and refusing one that isn't ours.

The cache and the idempotency store both open their files here, each with its own `Schema`.
"""

import os
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path

from semcache.errors import ConfigError, StoreError

PAGE = 4096  # bytes
_SMALLEST = 512  # bytes in any database; SQLite would take a file of one byte for an empty one
_MAGIC = b"SQLite format 3\0"

# Closing any descriptor of a file drops this process's locks on it, so nobody may open a new
# file until its creator has closed it.
_creating = threading.RLock()


@dataclass(frozen=True)
class Schema:
    """One kind of file: how to recognise it, and its tables."""

    what: str  # its name in error messages
    application_id: int  # kept in the file's header, as is `version`
    version: int
    statements: tuple[str, ...]  # they create the tables that every such file has
    # They add what a file from an earlier release may lack, and do nothing if it is there.
    migrations: tuple[str, ...] = ()


def is_sqlite(target: object) -> bool:
    return isinstance(target, str) and target.lower().startswith("sqlite:")


def path_of(url: str) -> Path:
    """Return the file that a URL names, as an absolute path that no `chdir` can redirect."""
    name = url[len("sqlite:///") :]
    if not url.lower().startswith("sqlite:///") or name in ("", ":memory:") or "\0" in name:
        raise ConfigError(
            "a SQLite URL names a file: sqlite:///relative/path.db or sqlite:////absolute/path.db"
        )
    return Path(os.path.realpath(os.path.expanduser(name)))


def connect(path: Path, schema: Schema, wal_bytes: int) -> sqlite3.Connection:
    """Connect to a file in WAL mode, creating or migrating its tables as needed.

    It writes only to a file that is new or has this schema. Raises `ConfigError` for another
    file, and `StoreError` for what may be ours but is damaged.
    """
    _create(path, schema)
    # No time-out: `Database` does the waiting, in finer steps than SQLite's.
    db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        if _is_empty(db, path, schema):
            _lay_out(db, path, schema)
        for statement in schema.migrations:
            db.execute(statement)
        if db.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
            raise ConfigError(f"{path} can't have a write-ahead log; put it on a local disk")
        db.execute("PRAGMA secure_delete = FAST")
        db.execute(f"PRAGMA wal_autocheckpoint = {wal_bytes // PAGE // 2}")
        db.execute(f"PRAGMA journal_size_limit = {wal_bytes}")
    except BaseException as error:
        db.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            # With no header, only its size can say: ours is whole pages, and never very few.
            pages, rest = divmod(path.stat().st_size, PAGE)
            refusal = _foreign if rest or pages < 5 else _damaged
            raise refusal(path, schema) from None
        raise
    return db


def _create(path: Path, schema: Schema) -> None:
    """Create an empty file if there is none, and refuse what can't be a database."""
    try:
        with _creating:  # results are private, so the file is its owner's alone
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        if not path.is_file():
            raise _foreign(path, schema) from None
        if 0 < path.stat().st_size < _SMALLEST:
            is_cut_short = _MAGIC.startswith(path.read_bytes()[: len(_MAGIC)])
            refusal = _damaged if is_cut_short else _foreign
            raise refusal(path, schema) from None
    except OSError as error:
        raise ConfigError(f"can't create {path}: {error.strerror}") from None


def _is_empty(db: sqlite3.Connection, path: Path, schema: Schema) -> bool:
    """Return True for a new file and False for one of this schema. Raise for any other."""
    application_id, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application_id, version, tables) == (0, 0, 0):
        return True
    if application_id != schema.application_id:
        made_by = {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master")}
        refusal = _damaged if made_by.issuperset(schema.statements) else _foreign
        raise refusal(path, schema)
    if version != schema.version:
        raise ConfigError(
            f"{path} is a version {version} {schema.what}, and this release reads version"
            f" {schema.version}; upgrade semcache or name another file"
        )
    return False


def _lay_out(db: sqlite3.Connection, path: Path, schema: Schema) -> None:
    """Create the tables in a new file."""
    db.execute(f"PRAGMA page_size = {PAGE}")
    db.execute("PRAGMA auto_vacuum = FULL")  # the file shrinks with its contents
    db.execute("BEGIN IMMEDIATE")
    if _is_empty(db, path, schema):  # unless another process got there first
        if db.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # The log's index may be left from a deleted file that some process still has open.
            Path(f"{path}-shm").unlink(missing_ok=True)
        for statement in schema.statements + schema.migrations:
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {schema.application_id}")
        db.execute(f"PRAGMA user_version = {schema.version}")
    db.execute("COMMIT")


def _foreign(path: Path, schema: Schema) -> ConfigError:
    return ConfigError(
        f"{path} is not a semcache {schema.what}, so it was left alone; name another file"
    )


def _damaged(path: Path, schema: Schema) -> StoreError:
    return StoreError(f"{path} is damaged or is no semcache {schema.what}, so it was left alone")
