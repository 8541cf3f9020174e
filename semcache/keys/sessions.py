"""Sessions, which say who is making a call.

A call belongs to the innermost `with cache.session(...)` block. Outside any, it belongs to the
default caller of `Cache(tenant=..., user=...)`, but only until a session is opened for someone
else. From then on it might be a call of theirs that has lost its session, so it is nobody's.
"""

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

# The most entries that a session removes when it ends. Any others can't be reached, and expire.
MAX_TRACKED = 10_000

Forget = Callable[[Driver, list[str], list[str]], Flow[None]]  # removes entries and buckets

# Whom the cache has served, which decides what a call outside any session gets: the default
# session, the default caller without session-scoped entries, or nobody.
DEFAULT_ONLY, SEVERAL_SESSIONS, SEVERAL_CALLERS = range(3)

_IN_DOUBT = (
    "can't tell who is calling: a generator holds cache.session(...) across a yield, and this "
    "call may be the generator's or its driver's. Run a stream as cache.stream(generator). If the "
    "generator is a dependency that sets up other code, open the session with lend=True"
)


class Session:
    """Says who is calling, inside a `with` or `async with` block. `Cache.session` makes one.

    Attributes:
        account: The live totals of this session's calls.

    Examples:
        >>> with cache.session(tenant="acme", user="ann") as session:
        ...     order = get_order(7)
        ...     session.report(success=True)
        >>> session.user, session.account.hits, session.account.tasks_succeeded
        ('ann', 1, 1)
    """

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
        self._keys: set[str] = set()  # of its session-scoped entries
        self._buckets: set[str] = set()  # where the semantic tier indexed them
        self._ended = False

    @property
    def id(self) -> str:
        """The id that the session was given, or else a random one."""
        return self.identity.session

    @property
    def tenant(self) -> str | None:
        """The caller's tenant as text, or None if there is none."""
        return self.identity.tenant

    @property
    def user(self) -> str | None:
        """The caller as text, or None if there is none."""
        return self.identity.user

    @property
    def vary(self) -> Any:
        """What the session was given as `vary`, such as a role or a locale."""
        return self.identity.vary

    @property
    def is_resumable(self) -> bool:
        """Whether the session was given an `id`, so that a later block can go on with it."""
        return self._forget is None and not self.is_stand_in

    def report(self, *, success: bool) -> None:
        """Tell the ledger how this session's task ended, to weigh the savings against.

        Args:
            success: Whether the agent did what it was asked to.
        """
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
        """Return a session for a call whose own session is unknown.

        It has this caller, or with `anonymous` nobody, and can't reach session-scoped entries.
        """
        who, other = self.identity, copy.copy(self)
        tenant, user = (None, None) if anonymous else (who.tenant, who.user)
        other.identity = Identity(
            namespace=who.namespace,
            tenant=tenant,
            user=user,
            session=os.urandom(16).hex(),
            vary=who.vary,
        )
        other.is_stand_in = True
        other._entered = []
        other._forget = None
        return other

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Hold the default session open while a tool runs in it.

        Its nested calls then keep their caller, even if another caller's session opens meanwhile.
        """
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
        """Note a session-scoped entry, to remove when the session ends. Return False if it has."""
        if self._forget and len(self._keys) < MAX_TRACKED:
            self._keys.add(key)
            if bucket:
                self._buckets.add(bucket)
        return not self._ended

    async def _leave(self, io: Driver) -> None:
        self._callers.blocks.exit(self._entered)
        if not self._entered:
            await self.uncommitted.end(io)
        if self._forget and not self._entered:
            self._ended = True
            keys, self._keys = self._keys, set()
            buckets, self._buckets = self._buckets, set()
            if keys:
                await self._forget(io, list(keys), list(buckets))


class Callers:
    """Knows the current session of one cache, and whether the default caller still applies."""

    def __init__(self) -> None:
        self.blocks = BlockVar[Session](_agreed)
        # A flag for each level above the first, shared with workers that were forked earlier.
        self._flags = mmap.mmap(-1, 2)

    def set_default(self, default: Session) -> None:
        """Set the session of `Cache(tenant=..., user=...)`, for calls outside any other."""
        self.default = default
        # The session of a call outside any block, at each level of `served`.
        self._outside = default, default.stand_in(), default.stand_in(anonymous=True)

    @property
    def served(self) -> int:
        """Whom the cache has served: `DEFAULT_ONLY`, `SEVERAL_SESSIONS` or `SEVERAL_CALLERS`."""
        return self._flags[0] + self._flags[1]

    def raise_served(self, level: int) -> None:
        """Raise `served` to at least this level. It never falls."""
        self._flags[:level] = b"\1" * level

    def get(self, scope: Scope | None = None) -> Session:
        """Return the current session. Raise if `scope` is "session" and the call has none."""
        session = self.blocks.get() or self._outside[self._flags[0] + self._flags[1]]
        if scope == "session" and session.is_stand_in:
            raise IdentityError(
                f"a tool has scope 'session' but the call has no session of its own; "
                f"{HOW_TO_IDENTIFY}"
            )
        return session

    def uncommitted(self) -> Uncommitted | None:
        """Return the writes of the current session, if it is certain that there is one."""
        try:
            session = self.blocks.get()
        except IdentityError:
            return None
        return session.uncommitted if session else None

    def is_outside(self, session: Session) -> bool:
        """Return True if this is what a call gets outside any `with cache.session(...)` block."""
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
    """For a call that may be in any of several sessions, return what is true of them all.

    That happens while a generator holds a session open across a `yield`. Raises `IdentityError` if
    the sessions have different callers.
    """
    others = [block.value.identity for block in rivals if block.value]
    if session is None:  # it has no session, unless a `vary` might matter even to a public tool
        if all(b.closed or not b.value or b.value.identity.vary is None for b in rivals):
            return None
    elif all(other.who == session.identity.who for other in others):
        return (
            session if all(other.session == session.id for other in others) else session.stand_in()
        )
    raise IdentityError(_IN_DOUBT)
