"""The built-in probe: a version of the files and folders that a call names."""

import os
import stat
from collections.abc import Iterator
from hashlib import file_digest, sha256
from typing import Any

MAX_FILES = 10_000  # in the folders of one call, at any depth
MAX_READ = 64 * 2**20  # bytes that one probe reads
# A file's times move in ticks, of two seconds on some systems. One that was changed this shortly
# before the fetch could change again unseen, so its content is compared too.
RECENT = 3.0


class _Unknown(Exception):
    pass


def version(paths: list[Any], fetched_at: float) -> bytes | None:
    """None if it can't be told. `fetched_at` is by the machine's clock. Blocks."""
    digest, unread = sha256(), MAX_READ
    try:
        for count, (path, status) in enumerate(_walk(paths)):
            facts: list[object] = [path]
            if status:
                facts += [status.st_mode, status.st_dev, status.st_ino, status.st_size]
                facts += [status.st_mtime_ns, status.st_ctime_ns]
            if status and stat.S_ISREG(status.st_mode) and _may_hide_a_change(status, fetched_at):
                if (unread := unread - status.st_size) < 0:
                    return None
                with open(path, "rb") as file:
                    facts.append(file_digest(file, "sha256").digest())
            if count >= MAX_FILES:
                return None
            digest.update(ascii(facts).encode())
    except _Unknown:
        return None
    return digest.digest() if paths else None


def _may_hide_a_change(status: os.stat_result, fetched_at: float) -> bool:
    is_virtual = not status.st_size  # as under /proc, where the times mean nothing
    return is_virtual or max(status.st_mtime, status.st_ctime) > fetched_at - RECENT


def _walk(paths: list[Any]) -> Iterator[tuple[str, os.stat_result | None]]:
    for given in paths:
        given = os.path.expanduser(os.fsdecode(given))
        path = os.path.realpath(given)
        status = _status(path)
        if status is None:
            # The tool may look elsewhere: in another working directory, or on another machine.
            if not os.path.isabs(given) or not os.path.isdir(os.path.dirname(path)):
                raise _Unknown
            if not set(given).isdisjoint("*?[{"):  # a pattern, which any new file may match
                raise _Unknown
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise _Unknown
        if os.path.islink(given):
            yield given, os.lstat(given)
        yield path, status
        if status and stat.S_ISDIR(status.st_mode):
            yield from _below(path)


def _below(top: str) -> Iterator[tuple[str, os.stat_result | None]]:
    folders, seen = [top], {top}
    while folders:
        with os.scandir(folders.pop()) as listing:
            paths = [item.path for item, _ in zip(listing, range(MAX_FILES + 1), strict=False)]
        for path in sorted(paths):
            if os.path.islink(path):
                yield path, os.lstat(path)
                path = os.path.realpath(path)
            yield path, (status := _status(path))
            if status and stat.S_ISDIR(status.st_mode) and path not in seen:
                seen.add(path)
                folders.append(path)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None
