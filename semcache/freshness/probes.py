"""Asking the source for a version of what a call reads, before a fetch and before each hit."""

import asyncio
import inspect
import time
from collections.abc import Callable, Mapping
from contextvars import copy_context
from hashlib import sha256
from typing import Any

from semcache.driver import Driver
from semcache.freshness import files
from semcache.keys import digests
from semcache.support.threads import in_thread
from semcache.values import codec

# What an entry keeps: whose probe it is, how to take it again, and the version that it gave.
Version = tuple[str, bytes, bytes]
OWN = ""  # in place of a step's name


class Probe:
    """A tool's `probe` and `files`. Its methods raise what those raise."""

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Any] | None,
        paths: tuple[str, ...],
        texts: tuple[str, ...],
    ) -> None:
        self._function, self._paths = function, paths
        self._texts = texts  # the only arguments in which a semantic hit's source can differ

    async def take(self, io: Driver, arguments: Mapping[str, Any]) -> Version | None:
        """None if the source has no version for these arguments."""
        now, texts = time.time(), {n: arguments[n] for n in self._texts if n in arguments}
        version = await self._version(io, dict(arguments), now)
        return (OWN, _recipe(texts, now), version) if version else None

    async def holds(self, io: Driver, arguments: Mapping[str, Any], taken: Version) -> bool:
        kept, when = codec.decode(taken[1])
        return await self._version(io, {**arguments, **kept}, when) == taken[2]

    async def _version(self, io: Driver, arguments: dict[str, Any], when: float) -> bytes | None:
        versions = []
        if self._paths:
            named: list[Any] = [arguments.get(name) for name in self._paths]
            paths = [p for each in named for p in (each if type(each) in (list, tuple) else [each])]
            versions.append(None if None in paths else await io.offload(files.version, paths, when))
        if self._function:
            found = await io.call(self._function, arguments)
            versions.append(_finish(found) if inspect.isawaitable(found) else found)
        if any(version is None for version in versions):
            return None
        return sha256(digests.part(*versions)).digest()[:16]


def inherited(tool: str, arguments: Mapping[str, Any], taken: Version) -> Version:
    """A step's probe, in the form that a workflow can take again. Raises `Unstorable`."""
    kept, when = codec.decode(taken[1])
    return tool, _recipe({**arguments, **kept}, when), taken[2]


def _recipe(arguments: dict[str, Any], when: float) -> bytes:
    return codec.encode([arguments, when], digests.MAX_ARGUMENT_BYTES)


def _finish(pending: Any) -> Any:
    """Await for a sync caller, whose own thread may be running a loop."""

    async def wait() -> Any:
        return await pending

    return in_thread(copy_context().run, asyncio.run, wait(), name="semcache-probe").result()
