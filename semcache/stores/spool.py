"""Keeping the invalidations that a store refused in files, until some process delivers them.

That way they outlive the process that made them, and bind every worker on its machine. The
folder exists only while something is owed, so a hit has only to see that it is missing.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import msgspec

from semcache.stores.names import roots
from semcache.stores.outages import by_space

MAX_FILES = 1000  # past this, one file for each space invalidates all of it
_SUFFIX = ".v1"  # the version of the format
_USER = os.getuid() if hasattr(os, "getuid") else 0


class Owed(msgspec.Struct, frozen=True):
    """The content of one file: names to delete, and when any holder's lease on them is to end."""

    names: Sequence[str]
    holder: str | None
    until: float  # by `time.time`, which processes share


def folder_for_server(address: str) -> Path:
    """Return the spool's folder for a store that has no file to put it beside."""
    digest = sha256(address.encode(errors="replace")).hexdigest()[:16]
    return Path(tempfile.gettempdir(), f"semcache-owed-{_USER}-{digest}")


class Spool:
    """One process's view of the folder.

    Each file is written once, under a new name, so processes need no lock between them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, os.fsencode(folder)
        self._known: set[str] = set()  # the files whose content is in this process's backlog
        self._whole: dict[str, tuple[str, float]] = {}  # by space: its one file, and its `until`

    def exists(self) -> bool:
        return os.access(self._path, os.F_OK)

    def add(self, names: Sequence[str], holder: str | None, grace: float) -> None:
        """Write an invalidation to the folder. Raises `OSError` if that fails."""
        until = time.time() + grace
        if len(self._known) < MAX_FILES:
            self._write(Owed(names, holder, until))
            return
        for space in by_space(names):
            earlier, earlier_until = self._whole.get(space, ("", 0.0))
            owed = Owed(roots(space), os.urandom(8).hex(), max(until, earlier_until))
            self._whole[space] = self._write(owed), owed.until
            if earlier:
                self._remove(earlier)

    def take_new(self) -> list[Owed]:
        """Return the invalidations that other processes have left since the last call."""
        found, seen = [], set(self._known)
        while names := self._files() - seen:  # again, in case one was replaced meanwhile
            for name in names:
                # It may just have been delivered, or a power cut may have left it empty.
                with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                    data = (self._folder / name).read_bytes()
                    found.append(msgspec.json.decode(data, type=Owed))
                seen.add(name)
        self._known = seen
        return found

    def delivered(self) -> None:
        """Remove every file that this process has written or taken."""
        for name in list(self._known):
            self._remove(name)
        self._whole.clear()
        with contextlib.suppress(OSError):  # another process has put something there
            self._folder.rmdir()

    def _files(self) -> set[str]:
        try:
            self._check_owner()
            return {name for name in os.listdir(self._folder) if name.endswith(_SUFFIX)}
        except (FileNotFoundError, PermissionError):
            return set()

    def _write(self, owed: Owed) -> str:
        name = os.urandom(8).hex()
        draft = self._folder / name
        while True:
            with contextlib.suppress(FileExistsError):
                self._folder.mkdir(mode=0o700)
            with contextlib.suppress(FileNotFoundError):  # another process has just removed it
                self._check_owner()
                draft.write_bytes(msgspec.json.encode(owed))
                break
        draft.rename(draft.with_suffix(_SUFFIX))  # so that no one reads half of it
        self._known.add(name + _SUFFIX)
        return name + _SUFFIX

    def _remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            (self._folder / name).unlink()
        self._known.discard(name)

    def _check_owner(self) -> None:
        """Raise `PermissionError` if the folder is another user's.

        Resource paths may be personal, and anyone can make a folder among the temporary files.
        """
        if self._folder.lstat().st_uid != _USER:
            raise PermissionError(f"{self._folder} belongs to another user")
