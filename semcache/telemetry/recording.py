"""Writes every call to a trace file, for `semcache suggest` and `semcache replay`."""

import contextlib
import itertools
import json
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from time import monotonic, sleep
from typing import Any, Literal

from semcache.telemetry.masking import Masker
from semcache.telemetry.snapshots import digest, hashed, snapshot

if sys.platform != "win32":
    import fcntl

FORMAT = 1  # the version of the format
MARK = "semcache"  # the first key of each line, which holds the format's version
MAX_BYTES = 256 * 2**20
MAX_VALUE_BYTES = 2**20  # a larger argument or result is recorded as its hash
LOCK_SECONDS = 0.25
KEY_BYTES = 32

_NONBLOCK = getattr(os, "O_NONBLOCK", 0)  # a pipe that nobody reads must not hold up a call
_encoder = json.JSONEncoder(separators=(",", ":"))  # ASCII, so no cut splits a character


class Arguments(dict[str, Any]):
    """A call's arguments as masked JSON, from `Recorder.arguments`."""

    secrets: list[str]  # what was masked, which the result may repeat


class Recorder:
    """Appends one line for each call, as it ends. Nothing here raises: `warn` is told, once.

    The file is opened for each line. So threads, forks and other processes need no more than the
    file's own lock, and moving a full file away starts a new one.

    Credentials are masked. Every hash takes a key that is kept beside the file and never in it.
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
        self._hashes_results = results == "hash"
        self._max_bytes = max_bytes
        self._warn = warn
        self._warned: set[str] = set()
        self._full_at = max_bytes  # the size at which a line last didn't fit
        self._closed = False
        self._key = os.urandom(KEY_BYTES)
        self._masker = Masker(lambda plain: digest(plain, self._key))
        with self._forgiving():
            self._append(b"")  # a path that can't be written is reported now
            self._share_key()

    def arguments(self, given: Mapping[str, Any], ignored: Collection[str] = ()) -> Arguments:
        """Return a masked copy of a call's arguments. Take it before the tool can change them."""
        secrets: list[str] = []
        plain = {str(name): snapshot(value, self._key)[0] for name, value in given.items()}
        for name, value in plain.items():
            if name in ignored:
                plain[name] = self._masker.whole(value, secrets)
            elif _is_large(value):
                plain[name] = digest(value, self._key)
        arguments = Arguments(self._masker.within(plain, secrets))
        arguments.secrets = secrets
        return arguments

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
        """Append one call. `time` is when it began, and `vary` is recorded as a hash."""
        if self._closed:
            return
        with self._forgiving():
            args = arguments if isinstance(arguments, Arguments) else self.arguments(arguments)
            line = {MARK: FORMAT, "tool": tool, "args": args}
            line |= {"error": True} if error else self._result(tool, result, args.secrets)
            optional = {
                "tenant": tenant,
                "user": user,
                "session": session,
                "vary": None if vary is None else digest(snapshot(vary, self._key)[0], self._key),
                "time": time,
                "duration": None if duration is None else round(duration, 6),
                "hit": hit or None,
                "workflow": workflow or None,
                "annotations": snapshot(annotations)[0] or None,
            }
            line |= {key: value for key, value in optional.items() if value is not None}
            self._append(f"{_encoder.encode(line)}\n".encode())

    def close(self) -> None:
        self._closed = True

    def _share_key(self) -> None:
        """Use one key in all processes that record here, so that their hashes can be compared."""
        if not os.path.isfile(self.path):  # a pipe or a device has nothing beside it
            return
        path = f"{self.path}.key"
        try:
            if not os.path.exists(path):
                _create(path, self._key)
            with open(path, "rb") as file:
                key = file.read(KEY_BYTES)
            if len(key) < KEY_BYTES:
                raise OSError(0, "it is too short; delete it")
            self._key = key
        except OSError as error:
            self._warn(
                f"{path} can't be used ({error.strerror}), so the hashes that this process "
                "records won't match those of another"
            )

    def _result(self, tool: str, result: Any, secrets: list[str]) -> dict[str, Any]:
        """Return the fields of a line that describe its result."""
        plain, whole = snapshot(result, self._key)
        if self._hashes_results or _is_large(plain):
            fields = {"result": hashed(plain, self._key, tool), "hashed": True}
        else:
            fields = {"result": self._masker.within(plain, list(secrets))}
        return fields if whole else {**fields, "opaque": True}

    def _append(self, data: bytes) -> None:
        """Add whole lines to the file, or raise `OSError` and add nothing."""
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
        """Turn any failure into one warning, since a recording must never fail a call."""
        try:
            yield
        except Exception as error:
            known = isinstance(error, OSError)
            cause = getattr(error, "strerror", None) or str(error if known else type(error))
            if cause not in self._warned:
                self._warned.add(cause)
                with contextlib.suppress(Exception):  # warnings may have been made errors
                    self._warn(f"calls are not being recorded in {self.path}: {cause}")


def _is_large(plain: Any) -> bool:
    """Return True if a value's JSON is larger than `MAX_VALUE_BYTES`.

    It stops at the limit, since a small value that refers to one text many times is huge as JSON.
    """
    sizes = itertools.accumulate(map(len, _encoder.iterencode(plain)))
    return any(size > MAX_VALUE_BYTES for size in sizes)


def _create(path: str, data: bytes) -> None:
    """Make a private file appear whole, unless another process is first."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)


def _private(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only its owner can read it."""
    return os.open(path, flags | _NONBLOCK, 0o600)


@contextlib.contextmanager
def _locked(descriptor: int) -> Iterator[None]:
    """Hold the file's lock, which keeps the size limit exact between processes.

    An append is whole even without it, so after `LOCK_SECONDS` the block runs anyway.
    """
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
