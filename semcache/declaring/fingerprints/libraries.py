"""Telling the settings of a library's object, such as an HTTP client, from its running state.

A base URL or a key belongs in a fingerprint. A connection pool or a counter does not.
"""

import re
import sqlite3
from collections.abc import Callable
from typing import Any

# The objects of these packages say nothing of where a result comes from.
MACHINERY = frozenset(
    {"_thread", "threading", "asyncio", "_asyncio", "anyio", "concurrent", "multiprocessing"}
    | {"queue", "_queue", "selectors", "ssl", "_ssl", "truststore", "random", "_random"}
    | {"logging", "loguru", "structlog", "opentelemetry", "prometheus_client", "sentry_sdk"}
    | {"_contextvars", "weakref", "_weakrefset", "itertools", "typing", "pydantic_core", "semcache"}
)

# Attributes in which libraries keep open connections, counts and memos.
RUNNING_STATE = re.compile(
    r"_*(pid|pools|state|requests|\w*_connections|connections|(\w+_)?(cache|memo|lock)|\w+_at)"
)


class Opaque(Exception):
    """Raised for an object whose settings can't be read, such as a database in memory."""


def _sqlite_files(connection: sqlite3.Connection) -> object:
    """Return the files that a SQLite connection has open, and its row factory."""
    cursor = sqlite3.Cursor(connection)  # which leaves out the connection's row factory
    files = [(name, path) for _, name, path in cursor.execute("PRAGMA database_list")]
    if not files[0][1]:  # in memory
        raise Opaque
    return files, connection.row_factory


def _engine(engine: Any) -> object:
    """Return the URL, options and connection arguments of a SQLAlchemy engine."""
    if engine.url.database in (None, "", ":memory:") and not engine.url.host:
        raise Opaque
    # `connect_args` and `creator` are held only by the function that makes connections.
    cells = getattr(engine.pool._creator, "__closure__", None) or ()
    held = [cell.cell_contents for cell in cells]
    arguments = [value for value in held if isinstance(value, dict | list | tuple | str)]
    return engine.url.render_as_string(False), engine.get_execution_options(), arguments


def _boto(client: Any) -> object:
    """Return the endpoint, region and fixed access key of an AWS client."""
    meta, credentials = client.meta, client._get_credentials()
    # A role's keys are new for each worker, and the environment or the profile chose that role.
    fixed = credentials and type(credentials).__name__ == "Credentials" and credentials.access_key
    return meta.endpoint_url, meta.region_name, fixed


# For connections that hold their settings in native code, or among too much else to read.
# Where one of these raises, as it may with another release of its library, the object is opaque.
_SETTINGS: dict[str, Callable[[Any], object]] = {
    "sqlite3.Connection": _sqlite_files,
    "psycopg2.Connection": lambda connection: connection.dsn,
    "psycopg.Baseconnection": lambda connection: connection.info.dsn,
    "sqlalchemy.Engine": _engine,
    "sqlalchemy.Asyncengine": lambda engine: engine.sync_engine,
    "sqlalchemy.Connection": lambda given: (given.engine, given.get_execution_options()),
    "sqlalchemy.Session": lambda session: (session.get_bind(), session.info),
    "sqlalchemy.Asyncsession": lambda session: session.sync_session,
    "sqlalchemy.Table": lambda table: table.fullname,
    "fastmcp.Client": lambda client: client.transport,
    "pymongo.Mongoclient": lambda client: client._init_kwargs,
    "pymongo.Asyncmongoclient": lambda client: client._init_kwargs,
    "aiohttp.Clientsession": lambda s: (str(s._base_url), list(s.headers.items()), s.auth),
    "redis.Connectionpool": lambda pool: pool.connection_kwargs,
    "botocore.Baseclient": _boto,
    "_io.Textiowrapper": lambda file: file.name,
    "_io.Bufferedreader": lambda file: file.name,
    "_io.Bufferedwriter": lambda file: file.name,
}


def settings_reader(cls: type) -> Callable[[Any], object] | None:
    """Return the function that reads the settings of this class's objects, if one is listed."""
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__.title()}" for base in cls.__mro__)
    return next((_SETTINGS[name] for name in names if name in _SETTINGS), None)
