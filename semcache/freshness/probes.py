"""Probes: cheap checks of a source's version, which notice changes made outside the cache.

A tool's `probe` function, or the state of its `files`, is read before a fetch and stored with the
entry. It is read again before each hit, and any difference makes that a miss.
"""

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

# What an entry keeps of one probe:
# 1. whose probe it is: `OWN`, or the name of one of a workflow's steps;
# 2. its recipe, which is the arguments and the time needed to run it again;
# 3. a hash of the version that it gave.
Version = tuple[str, bytes, bytes]
OWN = ""  # the probe of the entry's own tool


class Probe:
    """Runs a tool's `probe` function and checks its `files`. Its methods raise what those raise.

    Args:
        function: The policy's `probe`, which takes the call's arguments as a dict.
        paths: The names of the arguments that hold file paths.
        texts: The names of the arguments that are matched by meaning. A semantic hit must probe
            the source of the earlier call, so their values are stored in the recipe.
    """

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Any] | None,
        paths: tuple[str, ...],
        texts: tuple[str, ...],
    ) -> None:
        self._function, self._paths = function, paths
        self._texts = texts

    async def take(self, io: Driver, arguments: Mapping[str, Any]) -> Version | None:
        """Return the source's present version, or None if it has none for these arguments."""
        now = time.time()
        texts = {name: arguments[name] for name in self._texts if name in arguments}
        version = await self._version(io, dict(arguments), now)
        return (OWN, _recipe(texts, now), version) if version else None

    async def holds(self, io: Driver, arguments: Mapping[str, Any], taken: Version) -> bool:
        """Return True if the source still has the version that was taken."""
        _, recipe, version = taken
        kept, when = codec.decode(recipe)
        return await self._version(io, {**arguments, **kept}, when) == version

    async def _version(self, io: Driver, arguments: dict[str, Any], when: float) -> bytes | None:
        versions = []
        if self._paths:
            paths: list[Any] = []
            for name in self._paths:
                given: Any = arguments.get(name)
                paths += given if type(given) in (list, tuple) else [given]
            versions.append(None if None in paths else await io.offload(files.version, paths, when))
        if self._function:
            found = await io.call(self._function, arguments)
            versions.append(_finish(found) if inspect.isawaitable(found) else found)
        if any(version is None for version in versions):
            return None
        return sha256(digests.part(*versions)).digest()[:16]


def inherited(tool: str, arguments: Mapping[str, Any], taken: Version) -> Version:
    """Return a step's probe with all of its arguments, so that a workflow can run it again.

    Raises `Unstorable` if they can't be stored.
    """
    _, recipe, version = taken
    kept, when = codec.decode(recipe)
    return tool, _recipe({**arguments, **kept}, when), version


def _recipe(arguments: dict[str, Any], when: float) -> bytes:
    return codec.encode([arguments, when], digests.MAX_ARGUMENT_BYTES)


def _finish(pending: Any) -> Any:
    """Await an async probe for a sync caller, on another thread, as its own may have a loop."""

    async def wait() -> Any:
        return await pending

    return in_thread(copy_context().run, asyncio.run, wait(), name="semcache-probe").result()
