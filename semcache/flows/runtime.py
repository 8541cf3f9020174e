"""The parts of one cache that all of its flows share, such as the store, tools and reporter."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from semcache.declaring.converters import converter_code
from semcache.declaring.fingerprints import sources
from semcache.declaring.registry import Registry
from semcache.declaring.tools import Kind, Tool
from semcache.driver import Driver
from semcache.errors import ConfigError, InputError
from semcache.events import Event
from semcache.flows.code_versions import CodeFinder
from semcache.freshness import transactions
from semcache.freshness.databases import OpenDatabases
from semcache.freshness.dependencies import NO_SESSION, StraySteps, Who
from semcache.keys.sessions import Callers, Session
from semcache.ledger import Account, Ledger
from semcache.operating import counts
from semcache.operating.background import Background
from semcache.options import Options
from semcache.policy import Policy
from semcache.stores import names
from semcache.stores.base import Store
from semcache.support.blocks import counts_as_inside
from semcache.telemetry.reporting import Reporter
from semcache.values.codec import Codec, check_registration

if TYPE_CHECKING:
    from semcache.semantic.tier import SemanticTier


class RegisteredType(NamedTuple):
    """The arguments of one `Cache.register_type`."""

    cls: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


class Runtime:
    """The state behind one `Cache`, with the few operations that span several of its parts."""

    def __init__(self, store: Store, options: Options, clock: Callable[[], float]) -> None:
        self.store, self.options, self.clock = store, options, clock
        sources.note_application()
        self.codec = Codec()
        self.registered_types: list[RegisteredType] = []  # kept for a pickle of the cache
        self.tools = Registry(options, self.codec, store.shared)
        self.ledger = Ledger()
        self.reporter = Reporter(options, self.ledger)
        self.codes = CodeFinder(self.reporter, self.ledger, store.shared)
        self.session = Callers()  # knows the current session
        self.transaction = transactions.Current(counts_as_inside("cache.transaction()"))
        self.databases = OpenDatabases()  # leases that wait for a connection to commit
        self.lost_dependencies = 0  # calls of `depend` from threads that had no running read
        self.stray_steps = StraySteps()  # calls that may have come from a workflow's threads
        self.background = Background(store, options.namespace, self._counts_and_judges)
        self.switches = self.background.switches

    @cached_property
    def semantic(self) -> "SemanticTier":
        """The semantic tier. It is made on first use, so an exact cache never imports it."""
        from semcache.semantic.tier import SemanticTier

        return SemanticTier(self.store, self.options, self.clock, self.reporter.notify)

    @property
    def has_semantic(self) -> bool:
        """Whether the semantic tier has been made."""
        return "semantic" in vars(self)

    @property
    def open_transaction(self) -> transactions.OpenTransaction | None:
        """The `cache.transaction()` that the caller is inside, if there is one."""
        transaction = self.transaction.get() if self.transaction.used else None
        return transaction if transaction and transaction.blocks else None

    def declare(self, name: str, kind: Kind, policy: Policy, function: Any = None) -> Tool:
        """Check a policy and register its tool. Raises `ConfigError` if the name is taken."""
        tool = self.tools.make(name, kind, policy, function)
        if name in self.tools:
            raise ConfigError(
                f"there is already a tool named {name!r}. If a config file gives this function's "
                "policy, decorate it with @cache.wrap instead. If it is another tool, give name=..."
            )
        if tool.semantic:
            self.semantic.declare(name, tool.semantic)
        self.tools[name] = tool
        # Events may show the fixed parts of a path, since those hold nobody's data.
        for template in (*tool.templates, *tool.as_write.templates):
            self.reporter.literals |= template.literals
        return tool

    def register_type(self, registered: RegisteredType) -> None:
        """Teach the codec a class. Stored values of it are tied to the code of both converters."""
        cls, encode, decode = registered
        check_registration(cls, encode, decode)
        code = converter_code(encode) + converter_code(decode)
        self.codec.register_type(cls, encode, decode, code=code)
        self.registered_types.append(registered)

    def who(self, session: Session) -> Who:
        """Return the tenant and user under which `stray_steps` logs a session's calls."""
        return NO_SESSION if self.session.is_outside(session) else (session.tenant, session.user)

    async def forget(self, io: Driver, keys: list[str], buckets: list[str]) -> None:
        """Delete the entries and buckets of a session that has ended, or leave them to expire."""
        with contextlib.suppress(Exception):
            await self.store.delete(io, keys)
            if buckets:
                await self.semantic.forget(io, buckets)

    async def drop(self, io: Driver, keys: list[str]) -> None:
        """Delete entries, and invalidate the workflows that were built on them."""
        await self.store.delete(io, [*keys, *map(names.reuse_token, keys)])

    def _counts_and_judges(self) -> tuple[counts.Counts, dict[str, str]]:
        """Return what this worker reports to the others: its totals and its judges' states."""
        totals = self.ledger.counts()
        # A model can put anything in the name of a tool that doesn't exist.
        if unknown := [totals.pop(name) for name in list(totals) if name not in self.tools]:
            totals[counts.OTHER] = counts.added(unknown)
        judges = self.semantic.judges() if self.has_semantic else {}
        return totals, {tool: status.state for tool, status in judges.items()}

    async def report_wrong(self, io: Driver, event: Event, session: Account) -> None:
        """Count a hit as wrong, and remove the entry that gave it."""
        if event.outcome != "hit" or event.key is None:
            raise InputError(f"only a hit can be reported wrong, and this was a {event.outcome}")
        self.ledger.record_wrong(event.tool, session)
        keys = [event.key]
        if event.tier == "semantic" and event.source:
            # The source goes too, or other workers would go on making the same match.
            keys.append(event.source)
            await self.semantic.report_wrong(io, event.tool, event.key, event.source)
        await self.drop(io, keys)
