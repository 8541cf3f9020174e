"""Who makes a call: its session, or outside any, the cache's own caller while there is no other."""

import contextlib
import copy
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

from semcache.driver import ASYNC, SYNC, Driver, Flow, run
from semcache.errors import IdentityError
from semcache.keys.identity import HOW_TO_IDENTIFY, Identity
from semcache.keys.uncommitted import OUTSIDE_SESSIONS, Uncommitted
from semcache.ledger import Ledger
from semcache.policy import Scope
from semcache.support.blocks import Block, BlockVar
from semcache.support.generators import is_sync_dependency

MAX_TRACKED = 10_000  # entries past this many are unreachable too, and wait for their expiry

Forget = Callable[[Driver, list[str], list[str]], Flow[None]]  # removes entries and buckets

# Whom the cache has served. A call with no session may have lost any session that was opened.
DEFAULT_ONLY, SEVERAL_SESSIONS, SEVERAL_CALLERS = range(3)

_IN_DOUBT = (
    "can't tell who is calling: a generator holds cache.session(...) across a yield, and this "
    "call may be the generator's or its driver's. Run a stream as cache.stream(generator). If the "
    "generator is a dependency that sets up other code, open the session with lend=True"
)


class Session:
    """Made by `cache.session(...)`, and used with `with` or `async with`."""

    is_stand_in = False  # for a call whose own session is unknown

    def __init__(
        self,
        identity: Identity,
        callers: "Callers",
        ledger: Ledger,
        forget: Forget | None,
        lend: bool,
    ) -> None:
        self.identity = identity
        self.account = ledger.open(identity.tenant, identity.session)
        self.uncommitted = OUTSIDE_SESSIONS
        self._callers, self._ledger, self._lend = callers, ledger, lend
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

    @property
    def vary(self) -> Any:
        """What it was given as `vary`."""
        return self.identity.vary

    @property
    def is_resumable(self) -> bool:
        """Whether it was given an `id`, under which later blocks go on with it."""
        return self._forget is None and not self.is_stand_in

    def report(self, *, success: bool) -> None:
        """Tell the ledger whether this session's task succeeded."""
        self._ledger.record_task(self.account, bool(success))

    def __enter__(self) -> Self:
        if is_sync_dependency():
            raise IdentityError(
                "cache.session(...) in a sync dependency can't reach the request, which runs in "
                "another context; make the dependency `async def`, or open it in the endpoint"
            )
        self._ended = False
        self._callers.note(self)
        if not self._entered:
            self.uncommitted = Uncommitted(around=self._callers.uncommitted())
        opener = None if self._lend else sys._getframe()
        self._entered.append(self._callers.blocks.enter(self, opener))
        return self

    def __exit__(self, *exception: object) -> None:
        run(self._leave(SYNC))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._leave(ASYNC.after(error))

    def stand_in(self, *, anonymous: bool = False) -> "Session":
        """Return this caller, or nobody, with no claim to this session's own entries."""
        who, other = self.identity, copy.copy(self)
        tenant, user = (None, None) if anonymous else (who.tenant, who.user)
        other.identity = Identity(who.namespace, tenant, user, os.urandom(16).hex(), who.vary)
        other.is_stand_in, other._entered, other._forget = True, [], None
        return other

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Let a tool that began as the default caller finish so, even if another caller comes."""
        blocks = self._callers.blocks
        # It is entered once at most, or blocks that an interrupt left open would pile up.
        if self.tenant is None or not self._callers.is_outside(self) or blocks.holds(self):
            yield
            return
        entered = [blocks.enter(self, None)]
        try:
            yield
        finally:
            blocks.exit(entered)

    def adopt(self, key: str, bucket: str | None) -> bool:
        """Note a session-scoped entry, to remove it at the end. False if that has passed."""
        if self._forget and len(self._keys) < MAX_TRACKED:
            self._keys.add(key)
            self._buckets.update([bucket] if bucket else [])
        return not self._ended

    async def _leave(self, io: Driver) -> None:
        self._callers.blocks.exit(self._entered)
        if not self._entered:
            await self.uncommitted.end(io)
        if self._forget and not self._entered:
            self._ended = True
            keys, buckets, self._keys, self._buckets = self._keys, self._buckets, set(), set()
            if keys:
                await self._forget(io, list(keys), list(buckets))


class Callers:
    """The sessions of one cache."""

    def __init__(self) -> None:
        self.blocks = BlockVar[Session](_agreed)
        # A flag for each level above the first, shared with workers that were forked earlier.
        self._flags = mmap.mmap(-1, 2)

    def set_default(self, default: Session) -> None:
        """Take the session of `Cache(tenant=..., user=...)`."""
        self.default = default
        self._outside = default, default.stand_in(), default.stand_in(anonymous=True)

    @property
    def served(self) -> int:
        return self._flags[0] + self._flags[1]

    def raise_served(self, level: int) -> None:
        self._flags[:level] = b"\1" * level

    def get(self, scope: Scope | None = None) -> Session:
        """Return the present session, for a tool of this scope."""
        session = self.blocks.get() or self._outside[self._flags[0] + self._flags[1]]
        if scope == "session" and session.is_stand_in:
            raise IdentityError(
                f"a tool has scope 'session' but the call has no session of its own; "
                f"{HOW_TO_IDENTIFY}"
            )
        return session

    def uncommitted(self) -> Uncommitted | None:
        """Return the writes of the present session, if it is certain that there is one."""
        try:
            session = self.blocks.get()
        except IdentityError:
            return None
        return session.uncommitted if session else None

    def is_outside(self, session: Session) -> bool:
        return session in self._outside

    def note(self, session: Session) -> None:
        """Count a session that is being entered among those whom the cache has served."""
        if self.default.tenant is None:  # a call with no session already is nobody's
            return
        # One that resumes the default session, as an adapter does to add `vary`, is no one new.
        if not any(_resumes(session, each) for each in self._outside[:SEVERAL_CALLERS]):
            same = session.identity.who == self.default.identity.who
            self.raise_served(SEVERAL_SESSIONS if same else SEVERAL_CALLERS)


def _resumes(session: Session, other: Session) -> bool:
    return (session.id, session.tenant, session.user) == (other.id, other.tenant, other.user)


def _agreed(session: Session | None, rivals: list[Block[Session]]) -> Session | None:
    """For a call that may be in any of several sessions, return what is true of them all."""
    others = [block.value.identity for block in rivals if block.value]
    if session is None:  # it has no session, unless a `vary` might matter even to a public tool
        if all(b.closed or not b.value or b.value.identity.vary is None for b in rivals):
            return None
    elif all(other.who == session.identity.who for other in others):
        return (
            session if all(other.session == session.id for other in others) else session.stand_in()
        )
    raise IdentityError(_IN_DOUBT)
