"""Keeping apart the entries of *namesakes*: different functions that use one tool's name.

Each entry is stored with a *code*, and is served only to a call with the same code. A code is made
from the function's fingerprint and the call's context. Two clients may look alike and still be
different clients, so a function whose fingerprint was first taken with other objects in this
process gets a code of its own.
"""

import base64
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from hashlib import sha256
from types import MethodType
from typing import Any, NamedTuple
from zlib import crc32

from cachetools import LRUCache

from semcache.declaring.fingerprints import Fingerprint
from semcache.declaring.fingerprints.descriptions import Describer, SeenData, serial_of
from semcache.support import forks

MAX_KEPT = 256  # of the functions under one name
_PROCESS = os.urandom(12)  # for a code that no other process may share
_SKETCH_BYTES = 30
_CODE = re.compile(r"(?P<source>\w{8})\.(?P<sketch>[A-Za-z0-9+/]{40})\.")


class _Holder(NamedTuple):
    """The objects of the first function that had some fingerprint."""

    instances: frozenset[bytes]
    data: list[SeenData]


class Codes:
    """Makes the codes for one function's calls.

    A code has three parts, joined by dots: a hash of the source files, a sketch of the settings,
    and the hash that decides. The sketch holds a one-byte checksum for each setting, so that a
    warning can say which of them differs.

    Attributes:
        usual: The code of a call that has no context.
    """

    def __init__(self, fingerprint: Fingerprint, first: _Holder) -> None:
        self.fingerprint = fingerprint
        self._first = first
        instances = fingerprint.found.instances
        # The names of the objects that are not those of the first function with this fingerprint.
        self.distinct = sorted({instances[serial] for serial in instances.keys() - first.instances})
        self.changed: str | None = None  # the name of a copy of data that has come to differ
        serials = sorted(instances) + [serial_of(data.value) for data in fingerprint.data]
        self._own = self._code({"": b"".join(serials) or _PROCESS})  # unique to these objects
        is_alone = (self.distinct or fingerprint.found.opaque) and not fingerprint.rules.versioned
        self.usual = self._own if is_alone else self._code({})
        mine = {id(data.value) for data in fingerprint.data}
        theirs = {id(data.value) for data in first.data}
        # Equal data in other objects, such as two tables that began alike, is compared each time.
        self.has_copies = not is_alone and mine != theirs

    def now(self, context: Mapping[str, bytes]) -> str:
        """Return the code for a call, given a digest for each field of its context."""
        if self.has_copies:
            self._check_copies()
        return self._code(context, self.usual) if context else self.usual

    def _check_copies(self) -> None:
        """Stop sharing entries with the first function once its data or this one's has changed."""
        for data in (*self.fingerprint.data, *self._first.data):
            describer = Describer(self.fingerprint.rules, inside="data")
            if describer.afresh(data.value) != data.description:
                self.usual = self._own
                self.changed = data.name
                self.has_copies = False
                return

    def _code(self, more: Mapping[str, bytes], base: str = "") -> str:
        """Make a code from the fingerprint, an earlier code (`base`) and more named digests."""
        fingerprint = self.fingerprint
        checksums = Counter({name: crc32(digest) for name, digest in more.items() if name})
        checksums.update(fingerprint.found.checksums)
        sketch = bytearray(_SKETCH_BYTES)
        for name, checksum in checksums.items():
            sketch[_place(name)] ^= checksum % 251
        digest = sha256(repr([fingerprint.digest, base, sorted(more.items())]).encode())
        return f"{fingerprint.source}.{base64.b64encode(sketch).decode()}.{digest.hexdigest()[:24]}"


class Namesakes:
    """The functions that have been put under one tool's name in this process.

    `ignored` is the cache's `ignore_settings`. `is_shared` says whether other processes use the
    store.
    """

    def __init__(self, ignored: Iterable[str] = (), is_shared: bool = True) -> None:
        self._ignored, self._is_shared = frozenset(ignored), is_shared
        self._holders: LRUCache[str, _Holder] = LRUCache(MAX_KEPT)
        self._remembered: LRUCache[tuple[bytes, ...], Codes] = LRUCache(MAX_KEPT)
        self._first: str | None = None
        self._environment: dict[str, str] = {}
        # The cases in which a sync wrapper returned a coroutine: its code, and whether an event
        # loop was running.
        self.gives_coroutine: set[tuple[str | None, bool]] = set()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def codes(self, parts: tuple[Any, ...], versioned: bool) -> Codes:
        """Take the fingerprint of the functions or objects behind a tool, and return its codes."""
        # The environment is copied once. Libraries set variables as they load, which would
        # otherwise give each later wrapping of one function another fingerprint.
        self._environment = self._environment or os.environ.copy()
        fingerprint = Fingerprint(
            *parts,
            ignored=self._ignored,
            versioned=versioned,
            files=self._is_shared,
            environ=self._environment,
        )
        holder = _Holder(frozenset(fingerprint.found.instances), fingerprint.data)
        with self._lock:
            if len(self.gives_coroutine) >= MAX_KEPT:
                self.gives_coroutine = set()
            return Codes(fingerprint, self._holders.setdefault(fingerprint.digest, holder))

    def remembered(self, parts: tuple[Any, ...], versioned: bool) -> Codes:
        """Like `codes`, but memoised, since an adapter gives the same parts at each call."""
        key = tuple(serial_of(each) for part in parts for each in _unbound(part))
        with self._lock:
            codes = self._remembered.get(key)
        if codes is None:
            codes = self.codes(parts, versioned)
            with self._lock:
                self._remembered[key] = codes
        return codes

    def is_first(self, code: str) -> bool:
        """Return True if this is the first code that was passed here in this process."""
        self._first = self._first or code
        return self._first == code


def rule_out(first: str | None, second: str | None) -> bool:
    """Return True if two unequal codes keep a call from using an entry.

    They do, unless one is missing and the other is a remote tool's schema hash. A remote tool has
    no code until its server has listed it.
    """
    return bool((first and second) or _CODE.match(first or second or ""))


def differing(mine: str, other: str, names: Iterable[str]) -> list[str]:
    """Return the `names` of the settings that may explain why two codes differ.

    Several names share each byte of a sketch, so not all of these need differ. The list is empty if
    the source files differ.
    """
    first, second = _CODE.match(mine), _CODE.match(other)
    if not (first and second) or first["source"] != second["source"]:
        return []
    sketches = base64.b64decode(first["sketch"]), base64.b64decode(second["sketch"])
    return sorted(name for name in names if len({each[_place(name)] for each in sketches}) > 1)


def _place(name: str) -> int:
    """Return the index of the byte of a sketch that holds a setting's checksum."""
    return crc32(ascii(name).encode()) % _SKETCH_BYTES


def _unbound(part: Any) -> tuple[Any, ...]:
    """Split a bound method, which is a new object at each access, into parts that last."""
    return (part.__func__, part.__self__) if type(part) is MethodType else (part,)
