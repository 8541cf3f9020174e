"""The probe behind a policy's `files`, which notices that a file or folder has changed.

The version is a hash of what `stat` says of each file. It is taken before the fetch and again
before each hit, and the entry is served only if the two are equal.
"""

import os
import stat
import unicodedata
from collections.abc import Iterator
from hashlib import file_digest, sha256
from itertools import islice
from typing import Any

from semcache.freshness import database_files

MAX_FILES = 10_000  # in the folders of one call, at any depth
MAX_READ = 64 * 2**20  # bytes that one probe reads
# A file's times move in ticks, of two seconds on some systems. One that was changed this shortly
# before the fetch could change again unseen, so its content is compared too.
RECENT = 3.0


class _Unknown(Exception):
    """A change to this path could go unseen, so the call has no version."""


def version(paths: list[Any], fetched_at: float) -> bytes | None:
    """Return a hash of the state of these paths, or None if a change could go unseen.

    `fetched_at` is when the entry's fetch began, by the machine's clock. This blocks on the disk.
    """
    digest, unread = sha256(), MAX_READ
    try:
        for count, (path, status) in enumerate(_walk(paths)):
            if count >= MAX_FILES:
                return None
            if status is None or not stat.S_ISREG(status.st_mode):
                facts = _facts(status)
            elif _is_database(path, status, fetched_at):
                if database_files.is_scratch(path, status):
                    continue
                if not (facts := database_files.facts(path, status, RECENT)):
                    return None
            elif _may_hide_a_change(status, fetched_at):
                if (unread := unread - status.st_size) < 0:
                    return None
                with open(path, "rb") as file:
                    facts = [*_facts(status), file_digest(file, "sha256").digest()]
            else:
                facts = _facts(status)
            digest.update(ascii([path, *facts]).encode())
    except _Unknown:
        return None
    return digest.digest() if paths else None


def _facts(status: os.stat_result | None) -> list[object]:
    if status is None:
        return []
    identity = status.st_mode, status.st_dev, status.st_ino
    return [*identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _is_database(path: str, status: os.stat_result, fetched_at: float) -> bool:
    """Return True if a file may be a database, which must not be opened.

    One with an unusual name is known by its logs. They are looked for only if it would be opened.
    """
    if database_files.is_named_like_one(path):
        return True
    return _may_hide_a_change(status, fetched_at) and database_files.has_log(path)


def _may_hide_a_change(status: os.stat_result, fetched_at: float) -> bool:
    """Return True if the file could change while its times stay the same."""
    is_virtual = not status.st_size  # as under /proc, where the times mean nothing
    return is_virtual or max(status.st_mtime, status.st_ctime) > fetched_at - RECENT


def _walk(paths: list[Any]) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield each file that these paths depend on, with its status or None if it is missing."""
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
        if status:
            yield from _belonging_to(path)
        else:
            for other in map(os.path.realpath, _look_alikes(path)):
                yield other, _status(other)
                yield from _belonging_to(other)


def _belonging_to(path: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield all that a folder holds, or the logs beside a file that may be a database."""
    if os.path.isdir(path):
        yield from _below(path)
    else:
        for log in (path + suffix for suffix in database_files.LOGS):
            if os.path.exists(log):
                yield log, _status(log)


def _look_alikes(missing: str) -> list[str]:
    """Return the files that a tool may open in place of a missing one.

    They have its name in another Unicode form or case, which the MCP filesystem server accepts,
    or with an extension added.
    """
    folder, name = os.path.split(missing)
    with os.scandir(folder) as listing:
        names = [item.name for item in islice(listing, MAX_FILES + 1)]
    if len(names) > MAX_FILES:
        raise _Unknown
    start = f"{_folded(name)}."
    return [os.path.join(folder, n) for n in sorted(names) if f"{_folded(n)}.".startswith(start)]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _below(top: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield everything in a folder at any depth, following each symbolic link once."""
    folders, seen = [top], {top}
    while folders:
        with os.scandir(folders.pop()) as listing:
            paths = [item.path for item in islice(listing, MAX_FILES + 1)]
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
