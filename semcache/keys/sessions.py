"""A session: one caller's identity for the length of a block."""

import warnings
from collections.abc import Callable
from typing import Self

from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import IdentityError
from semcache.keys.identity import Identity
from semcache.ledger import Ledger
from semcache.support.blocks import Block, BlockVar, is_stranded

MAX_TRACKED = 10_000  # entries past this many are unreachable too, and wait for their expiry

Forget = Callable[[Driver, list[str], list[str]], Flow[None]]  # removes entries and buckets


class Session:
    """Made by `cache.session(...)`, and used with `with` or `async with`."""

    def __init__(
        self,
        identity: Identity,
        current: BlockVar["Session"],
        ledger: Ledger,
        forget: Forget | None,
    ) -> None:
        self.identity = identity
        self.account = ledger.open(identity.tenant, identity.session)
        self._current, self._ledger = current, ledger
        self._forget = forget  # None for a session that can be resumed
        self._entered: list[Block[Session]] = []  # one for each task or thread that is inside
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
        self._ledger.record_task(self.account, bool(success))

    def __enter__(self) -> Self:
        if is_stranded():
            message = "a session in a sync dependency doesn't reach the request; use `async def`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._ended = False
        self._entered.append(self._current.enter(self))
        return self

    def __exit__(self, *exception: object) -> None:
        run(self._leave(SYNC))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        await self._leave(ASYNC)

    def adopt(self, key: str, bucket: str | None) -> bool:
        """Note a session-scoped entry, to remove it at the end. False if that has passed."""
        if self._forget and len(self._keys) < MAX_TRACKED:
            self._keys.add(key)
            self._buckets.update([bucket] if bucket else [])
        return not self._ended

    async def _leave(self, io: Driver) -> None:
        self._current.exit(self._entered)
        if self._forget and not self._entered:
            self._ended = True
            keys, buckets, self._keys, self._buckets = self._keys, self._buckets, set(), set()
            if keys:
                await self._forget(io, list(keys), list(buckets))


def only_caller(outer: Session, blocks: list[Block[Session]]) -> Session:
    """Who calls from a thread that a generator with a session, or its driver, may have started."""
    if outer.tenant is None and all(block.generator is None for block in blocks):
        return outer  # they have all exited
    possible = [block.value for block in blocks] + ([outer] if outer.tenant else [])
    # A driver with no session of its own is ruled out only while it waits for the generator.
    if len({session.identity.who for session in possible}) == 1:
        if len(set(possible)) == 1 and outer in possible:
            return outer
        if running := [block.value for block in blocks if block.running]:
            return running[0]
    raise IdentityError(
        "can't tell who is calling: a generator has opened cache.session(...), and this thread may "
        "have been started by it or by the code that drives it. Give the thread "
        "cache.bind(function), or open the session inside the thread"
    )
