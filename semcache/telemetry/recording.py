"""Writing every call to a trace, for `semcache suggest` and `semcache replay`."""

import contextlib
import json
import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from time import monotonic, sleep
from typing import Any, Literal

from semcache.telemetry.snapshots import digest, hashed, snapshot

if sys.platform != "win32":
    import fcntl

FORMAT = 1
MARK = "semcache"  # the first key of each line, which holds the format's version
MAX_BYTES = 256 * 2**20
MAX_VALUE_BYTES = 2**20  # a larger argument or result is recorded as its hash
LOCK_SECONDS = 0.25

_NONBLOCK = getattr(os, "O_NONBLOCK", 0)  # a pipe that nobody reads must not hold up a call
_dumps = json.JSONEncoder(separators=(",", ":")).encode  # ASCII, so no cut splits a character


class Arguments(dict[str, Any]):
    """A call's arguments as JSON. Take them before the tool runs, since it may change them."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        super().__init__((str(name), snapshot(value)[0]) for name, value in arguments.items())


class Recorder:
    """Appends one line for each call, as it ends. Nothing here raises: `warn` is told, once.

    The file is opened for each line. So threads, forks and other processes need no more than the
    file's own lock, and moving a full file away starts a new one.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        results: Literal["full", "hash"] = "full",
        max_bytes: int = MAX_BYTES,
        warn: Callable[[str], object],
    ) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self._hash, self._max_bytes, self._warn = results == "hash", max_bytes, warn
        self._warned: set[str] = set()
        self._full_at = max_bytes
        self._closed = False
        with self._forgiving():
            self._append(b"")  # a path that can't be written is reported now

    def write(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        result: Any = None,
        *,
        error: bool = False,
        tenant: str | None = None,
        user: str | None = None,
        session: str | None = None,
        vary: Any = None,
        time: float | None = None,
        duration: float | None = None,
        hit: bool = False,
        workflow: bool = False,
        annotations: Mapping[str, Any] | None = None,
    ) -> None:
        """`time` is when the call began. `vary` is recorded as a hash."""
        if self._closed:
            return
        with self._forgiving():
            args = arguments if isinstance(arguments, Arguments) else Arguments(arguments)
            line = {MARK: FORMAT, "tool": tool, "args": args}
            line |= {"error": True} if error else self._result(result)
            optional = {
                "tenant": tenant,
                "user": user,
                "session": session,
                "vary": None if vary is None else digest(snapshot(vary)[0]),
                "time": time,
                "duration": None if duration is None else round(duration, 6),
                "hit": hit or None,
                "workflow": workflow or None,
                "annotations": snapshot(annotations)[0] or None,
            }
            line |= {key: value for key, value in optional.items() if value is not None}
            text = _dumps(line)
            if len(text) > MAX_VALUE_BYTES:
                text = _dumps(_shortened(line))
            self._append(f"{text}\n".encode())

    def close(self) -> None:
        self._closed = True

    def _result(self, result: Any) -> dict[str, Any]:
        plain, whole = snapshot(result)
        fields = {"result": hashed(plain), "hashed": True} if self._hash else {"result": plain}
        return fields if whole else {**fields, "opaque": True}

    def _append(self, data: bytes) -> None:
        with open(self.path, "a+b", buffering=0, opener=_private) as file, _locked(file.fileno()):
            status = os.fstat(file.fileno())
            size = status.st_size
            if stat.S_ISREG(status.st_mode) and status.st_mode & 0o077:
                os.chmod(self.path, 0o600)
            if data and size:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a writer died in mid-line
                    data = b"\n" + data
            if size >= self._full_at or size + len(data) > self._max_bytes:
                # Shorter lines might still fit, but a trace with gaps would mislead.
                self._full_at = size or self._full_at
                raise OSError(f"it has reached record_max_bytes, {self._max_bytes:,}")
            self._full_at = self._max_bytes
            if data and file.write(data) != len(data):
                file.truncate(size)
                raise OSError("the disk is full")

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            known = isinstance(error, OSError)
            cause = getattr(error, "strerror", None) or str(error if known else type(error))
            if cause not in self._warned:
                self._warned.add(cause)
                with contextlib.suppress(Exception):  # warnings may have been made errors
                    self._warn(f"calls are not being recorded in {self.path}: {cause}")


def _shortened(line: dict[str, Any]) -> dict[str, Any]:
    def large(value: Any) -> bool:
        return len(_dumps(value)) > MAX_VALUE_BYTES

    line["args"] = {name: digest(v) if large(v) else v for name, v in line["args"].items()}
    if large(line.get("result")):
        line |= {"result": hashed(line["result"]), "hashed": True}
    return line


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | _NONBLOCK, 0o600)


@contextlib.contextmanager
def _locked(descriptor: int) -> Iterator[None]:
    """The lock keeps the size exact. An append is whole without it, so no call waits for long."""
    if sys.platform == "win32":
        yield
        return
    deadline = monotonic() + LOCK_SECONDS
    with contextlib.suppress(OSError):  # some file systems have no locks
        while monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            sleep(0.0002)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing wouldn't, if a fork has a copy
