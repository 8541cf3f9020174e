"""A session: one caller's identity for the length of a block."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Self

from semcache.driver import ASYNC, SYNC, Driver, run
from semcache.keys.identity import Identity

if TYPE_CHECKING:
    from semcache.flows.runtime import Runtime

MAX_TRACKED = 10_000  # entries past this many are unreachable too, and wait for their expiry


class Session:
    """Made by `cache.session(...)`, and used with `with` or `async with`."""

    def __init__(
        self,
        runtime: "Runtime",
        current: ContextVar[tuple["Session", ...]],
        identity: Identity,
        temporary: bool,
    ) -> None:
        self.identity = identity
        self.account = runtime.ledger.open(identity.tenant, identity.session)
        self._runtime = runtime
        self._current = current  # the open sessions, innermost first
        self._temporary = temporary
        self._entered: list[None] = []  # one for each task or thread that is inside
        self._keys: set[str] = set()
        self._buckets: set[str] = set()
        self._ended = False

    @property
    def id(self) -> str:
        return self.identity.session

    @property
    def tenant(self) -> str | None:
        return self.identity.tenant

    @property
    def user(self) -> str | None:
        return self.identity.user

    def report(self, *, success: bool) -> None:
        """Tell the ledger whether this session's task succeeded."""
        self._runtime.ledger.record_task(self.account, bool(success))

    def __enter__(self) -> Self:
        self._ended = False
        self._entered.append(None)
        self._current.set((self, *self._current.get()))
        return self

    def __exit__(self, *exception: object) -> None:
        run(self._leave(SYNC))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        await self._leave(ASYNC)

    def adopt(self, key: str, bucket: str | None) -> bool:
        """Note a session-scoped entry, to remove it at the end. False if that has passed."""
        if self._temporary and len(self._keys) < MAX_TRACKED:
            self._keys.add(key)
            self._buckets.update([bucket] if bucket else [])
        return not self._ended

    async def _leave(self, io: Driver) -> None:
        sessions = list(self._current.get())
        if self in sessions:  # a generator may be closed from another context
            sessions.remove(self)
            self._current.set(tuple(sessions))
        self._entered.pop()
        if self._temporary and not self._entered:
            self._ended = True
            keys, buckets, self._keys, self._buckets = self._keys, self._buckets, set(), set()
            if keys:
                await self._runtime.forget(io, list(keys), list(buckets))
