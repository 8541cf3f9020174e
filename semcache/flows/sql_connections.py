"""Keeping reads apart after a SQL tool has been sent a statement such as BEGIN, USE or SET.

Such a statement changes what later queries on the same connection return. The cache sees callers,
but not connections, and assumes only that a session uses one connection for a tool. That connection
may also serve the user's other sessions, or the whole process. So, among the reads that the tool's
writes could invalidate:

- after BEGIN, those of that conversation bypass the cache until COMMIT or ROLLBACK;
- after a setting such as USE, those of that user share results only within a session;
- in either case, those of the tenant's other users share results only within this process.

A session with an id is one conversation. A conversation without an id may go on in any later
session of its user.
"""

import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call, WriteCall
from semcache.declaring.sql.connection_state import ConnectionChange, says_none_is_open
from semcache.driver import Driver, Flow
from semcache.freshness.reach import Reach
from semcache.keys.sessions import Session
from semcache.support import forks
from semcache.telemetry.reporting import Reporter
from semcache.values.results import is_error

_IF_STATELESS = (
    "If each call gets a new connection, give {0} a lifetime and "
    "read_if = {{ sql = ARGUMENT, stateless = true }}"
)
_IN_TRANSACTION = (
    "it is not cached for a user who has sent BEGIN through {0}, until they send COMMIT or "
    f"ROLLBACK through it. {_IF_STATELESS}"
)
_AFTER_SETTING = (
    "a statement such as USE, SET or BEGIN, sent through {0}, has changed a connection, so its "
    "user's results are now shared only within a session. To keep them for a conversation, write "
    f"cache.session(..., id=conversation_id). {_IF_STATELESS}"
)


@dataclass
class _User:
    """What one user has done to the connections behind one tool."""

    has_setting: bool = False
    # The ids of the sessions that began a transaction which is still open.
    resumable: set[str] = field(default_factory=set)  # those that were given an id
    unnamed: list[str] = field(default_factory=list)  # the others, oldest first
    # For those ids, how many more T-SQL transactions are open inside the outermost one.
    nested: dict[str, int] = field(default_factory=dict)

    def began(self, session_id: str) -> bool:
        """Return True if the session with this id began a transaction that is still open."""
        return session_id in self.resumable or session_id in self.unnamed

    def transaction_of(self, session: Session) -> str:
        """Return the id of the session that began the transaction which this one would end."""
        return session.id if self.began(session.id) or not self.unnamed else self.unnamed[0]

    def is_in_transaction(self, session: Session) -> bool:
        return bool(self.unnamed) or session.id in self.resumable


class _Connections:
    """The state of the connections behind one SQL tool."""

    def __init__(self, name: str, reach: Reach) -> None:
        self.name = name
        self.reach = reach  # all the resources that the tool may read or write
        self.users: dict[str | None, dict[str | None, _User]] = {}  # by tenant, then by user
        # These wait for a COMMIT of their own, since another session's may be another connection's.
        self.in_transaction: weakref.WeakSet[Session] = weakref.WeakSet()

    def begin(self, session: Session, change: ConnectionChange) -> None:
        """Note a setting, or the start of a transaction."""
        if not (change.setting or change.begins or change.saves):
            return
        user = self.users.setdefault(session.tenant, {}).setdefault(session.user, _User())
        user.has_setting |= change.setting
        inner_levels = change.levels_added - (0 if user.began(session.id) else 1)
        if inner_levels > 0:
            user.nested[session.id] = user.nested.get(session.id, 0) + inner_levels
        # A SAVEPOINT outside a transaction begins one.
        if change.begins or (change.saves and not user.is_in_transaction(session)):
            if session.is_resumable:
                user.resumable.add(session.id)
            elif session.id not in user.unnamed:
                user.unnamed.append(session.id)
                self.in_transaction.add(session)

    def commit_nested(self, session: Session, commits: int) -> bool:
        """Close inner transactions, and return True if the commits left the outermost one open."""
        user = self.users.get(session.tenant, {}).get(session.user)
        if not (user and commits):
            return False
        owner = user.transaction_of(session)
        left = user.nested.pop(owner, 0) - commits
        if left > 0:
            user.nested[owner] = left
        return left >= 0

    def end_transaction(self, session: Session) -> None:
        """Note a COMMIT or ROLLBACK. From a later session, it ends the oldest unnamed one."""
        self.in_transaction.discard(session)
        users = self.users.get(session.tenant, {})
        if user := users.get(session.user):
            owner = user.transaction_of(session)
            user.nested.pop(owner, None)
            if owner in user.resumable:
                user.resumable.remove(owner)
            elif user.unnamed:
                user.unnamed.remove(owner)
            if user == _User():  # nothing is left to remember
                del users[session.user]
            if not users:
                del self.users[session.tenant]


class ConnectionStates:
    """Tracks the statements that change a connection, and limits the caching of later reads."""

    def __init__(self, reporter: Reporter) -> None:
        self.by_tool: dict[str, _Connections] = {}  # empty until a state has changed
        self._warn = reporter.warn_once
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._process = os.urandom(16).hex()  # added to keys that no other process may share
        self._lock = threading.Lock()

    async def write(
        self,
        io: Driver,
        call: WriteCall,
        change: ConnectionChange,
        perform: Callable[[Driver, WriteCall], Flow[Any]],
    ) -> Any:
        """Perform a write that changes a connection's state.

        The change counts from before the write, since a text may fail halfway. The end of a
        transaction counts only once it is certain.
        """
        tool = call.tool
        with self._lock:
            if not (connections := self.by_tool.get(tool.name)):
                connections = _Connections(tool.name, Reach(tool.whole_reach()))
                self.by_tool = {**self.by_tool, tool.name: connections}  # reads take no lock
            connections.begin(call.session, change)
        try:
            result = await perform(io, call)
        except Exception as error:
            if change.ends and says_none_is_open(str(error)):
                with self._lock:
                    connections.end_transaction(call.session)
            raise
        if (change.ends or change.commits) and _has_ended(call, result):
            with self._lock:
                is_still_open = connections.commit_nested(call.session, change.commits)
                if change.ends and not is_still_open:
                    connections.end_transaction(call.session)
        return result

    def keep_apart(self, call: Call) -> None:
        """Narrow who shares this read, or keep it out of the cache."""
        session = call.session
        for connections in self.by_tool.values():
            is_inside = session in connections.in_transaction
            users = connections.users.get(session.tenant, {})
            is_concerned = is_inside or users or (connections.users and call.tool.scope == "public")
            if not (is_concerned and _may_use(call, connections)) or call.info.bypass:
                continue
            user, name = users.get(session.user), call.tool.name
            if is_inside or (user and user.is_in_transaction(session)):
                self._warn(name, "transaction", _IN_TRANSACTION.format(connections.name))
                call.info = replace(call.info, bypass="in_transaction")
            elif user:  # who has a setting, or a transaction in another conversation
                if call.tool.scope != "session":
                    self._warn(name, "setting", _AFTER_SETTING.format(connections.name))
                if session.is_stand_in or session.tenant is None:
                    call.info = replace(call.info, bypass="connection_state")
                call.tool = call.tool.apart(self._process, scope="session")
            else:  # another user has changed a connection, which this one may be given next
                call.tool = call.tool.apart(self._process, scope=call.tool.scope)


def _may_use(call: Call, connections: _Connections) -> bool:
    """Return True if a read may use these connections. Any workflow may, through its steps."""
    named, parents = call.tool.resources(call.session.identity, call.arguments)
    return call.tool.kind == "workflow" or connections.reach.covers([*named, *parents])


def _has_ended(call: WriteCall, reply: Any) -> bool:
    """Return True unless COMMIT or ROLLBACK returned an error that may leave it open."""
    try:
        result = call.info.content(reply)
        return not is_error(result) or says_none_is_open(str(result))
    except Exception:
        return False
