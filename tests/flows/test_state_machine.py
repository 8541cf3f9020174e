"""Seeded random histories of calls, failures, tenants and time, against a plain model.

The back end has a version for each row. A read must give one that was committed while it ran, or
the last before that. Any call may be interrupted by others, and streams, transactions and
generators stay open while the history goes on. The cache has a default caller, which a call that
loses its session in a thread, generator, context or fork must never become.
"""

import asyncio
import contextlib
import contextvars
import random
from types import SimpleNamespace

import pytest

import semcache.cache
from benchmarks.consistency.controls import REMOVALS, gives
from semcache import IdentityError, Semantic
from semcache.declaring import contexts
from semcache.driver import run
from semcache.flows import write_streams
from semcache.flows.runtime import Runtime
from semcache.keys import sessions
from semcache.stores.memory import MemoryStore
from semcache.support import blocks, generators
from tests.flows.detours import Detours
from tests.harness import Harness
from tests.semantic.judge.support import Words

TTL, OVERDUE = 50, 30
TENANTS, USERS, ROWS = ("acme", "globex"), ("u1", "u2"), (0, 1)
TOPIC = "shipping rates by weight"
UNREPORTED = 2  # a row whose changes only a probe can see
UNCOMMITTED = 10**9  # the version that a transaction sees of a row that it wrote


class Caller:
    """Who makes a call, which the model knows without asking the cache."""

    def __init__(self, tenant, user):
        self.tenant, self.user = tenant, user
        self.snapshot = None  # its transaction's rows
        self.failed = False
        self.cut_off = False  # every read of its back end fails


calling = contextvars.ContextVar("calling")
shelf = contextvars.ContextVar("shelf")  # a row that a tool is told of only by its context


class History:
    def __init__(self, mode, seed, store=None, **options):
        # The model's own record of the caller must not keep callers apart for the cache.
        options |= {"tenant": TENANTS[0], "user": USERS[0], "ignore_settings": ["calling"]}
        self.app = Harness(mode, store, flight_timeout=0.001, seed=seed, **options)
        self.cache, self.clock, self.random = self.app.cache, self.app.clock, random.Random(seed)
        self.data = {tenant: [0, 0, 0] for tenant in TENANTS}
        self.unfinished = []  # each takes a stream or a generator one step on
        self.depth = 0
        self.bare_generators = 0  # those that hold a session and leave their readers in doubt
        self.detours = Detours(self.cache, self.app.io, self.call_as)
        self.taken = set()  # the detours so far
        self.declare_reads()
        self.declare_writes()

    # The back end and its tools

    def rows(self):
        caller = calling.get()
        return caller.snapshot or self.data[caller.tenant]

    def change(self, row):
        caller = calling.get()
        self.rows()[row] = UNCOMMITTED if caller.snapshot else self.rows()[row] + 1

    async def answer(self, rows, personal=False):
        caller = calling.get()
        owner = [caller.tenant, caller.user if personal else None]
        versions = {row: self.rows()[row] for row in rows}
        result = {"owner": owner, "row": rows[0], "versions": versions, "at": self.clock.now}
        await self.meanwhile()
        if caller.cut_off or self.random.random() < 0.15:
            caller.failed = True
            raise OSError
        return result

    async def update(self, row):
        await self.meanwhile()
        self.change(row)
        await self.meanwhile()
        if self.random.random() < 0.1:
            raise self.random.choice([OSError, TimeoutError])
        return {"row": row} if self.random.random() < 0.9 else {}

    def declare_reads(self):
        app, cache = self.app, self.cache
        shared = {"ttl": TTL, "scope": "tenant"}

        async def depend(row):
            await app.io.call(cache.adepend if app.io.is_async else cache.depend, f"rows/{row}")

        @app.read(**shared, reads=["rows/{row}"])
        async def one(row):
            return await self.answer([row])

        @app.read(**shared, reads=["rows"], ignore=["row"])
        async def table(row):
            return await self.answer(ROWS)

        @app.read(ttl=TTL)
        async def mine():
            return await self.answer([shelf.get()], personal=True)

        async def by_context(row):
            outer = shelf.set(row)
            try:
                result = await mine()
            finally:
                shelf.reset(outer)
            assert result["row"] == row, "foreign"
            return result

        @app.read(**shared, reads=["rows/{@result.row}"])
        async def by_result(row):
            return await self.answer([row])

        @app.read(**shared, reads=[])
        async def depends(row):
            if early := self.random.random() < 0.3:
                await depend(row)
            result = await self.answer([row])
            if not early:
                await depend(row)
            return result

        @app.read(**shared, reads=[], probe=lambda arguments: self.rows()[UNREPORTED])
        async def probed(row):
            return await self.answer([UNREPORTED])

        @app.read(**shared, reads=["rows/{row}"], stale_if_error=OVERDUE)
        async def lenient(row):
            return await self.answer([row])

        @app.read(**shared, reads=["rows/{row}"], audit=0.5)
        async def audited(row):
            return await self.answer([row])

        @app.read(**shared, reads=["rows/{row}"])
        async def forced(row, force_refresh=False):
            return await self.answer([row])

        searching = Semantic("args.query", search=True, model=Words(), guard=False)

        @app.read(**shared, reads=["rows/{args.row}"], semantic=searching, limit="args.top_k")
        async def search(args):
            answer = await self.answer([args["row"]])
            return [{"text": f"{TOPIC} page {rank}", **answer} for rank in range(args["top_k"])]

        async def searched(row):
            query, top_k = f"{TOPIC} page {self.random.randrange(3)}", self.random.choice((2, 3))
            pages = await search({"query": query, "row": row, "top_k": top_k})
            assert len(pages) == top_k, "foreign limit"
            return pages[0]

        async def sometimes_forced(row):
            force, runs = self.random.random() < 0.3, app.runs.count("forced")
            result = await forced(row, force_refresh=force)
            assert not force or app.runs.count("forced") > runs, "stale forced"
            return result

        get = {"argument": "method", "one_of": ["GET"]}

        @app.read(**shared, reads=["rows/{row}"], writes=["rows/{row}"], read_if=get)
        async def http(row, method="GET"):
            return await (self.answer([row]) if method == "GET" else self.update(row))

        @app.workflow()
        async def report(tool, row):
            result = await self.reads[tool](row)
            await self.meanwhile()
            return result

        self.report = report
        self.reads = {
            **{
                "one": one,
                "table": table,
                "mine": by_context,
                "by_result": by_result,
                "http": http,
            },
            **{"depends": depends, "probed": probed, "lenient": lenient, "audited": audited},
            "forced": sometimes_forced,
            "search": searched,
        }

    def declare_writes(self):
        @self.app.write(writes=["rows/{row}"])
        async def bump(row):
            return await self.update(row)

        @self.app.write(writes=["rows/{@result.row}"])
        async def bump_by_result(row):
            return await self.update(row)

        @self.app.write(writes=["rows/{row}"])
        async def stream(row):
            table = self.rows()

            def chunks():
                for _ in range(2):
                    table[row] += 1
                    yield True

            async def async_chunks():
                for chunk in chunks():
                    yield chunk

            return async_chunks() if self.app.io.is_async else chunks()

        self.stream = stream
        self.writes = [bump, bump_by_result, lambda row: self.reads["http"](row, "PUT")]

    # What a caller can do

    async def read(self):
        tool, row = self.random.choice(self.favourites), self.row()
        in_workflow = self.random.random() < 0.25
        for _ in range(self.random.choices((1, 2), (4, 1))[0]):  # agents repeat themselves
            await self.checked_read(tool, row, in_workflow)

    async def outage(self):
        """A read fails after its entry has expired or been invalidated. Chance seldom does this."""
        caller, row = calling.get(), self.row()
        for _ in range(2):
            await self.checked_read("lenient", row)
        if self.random.random() < 0.5:
            self.clock.now += TTL
        else:
            with contextlib.suppress(OSError):
                await self.writes[0](row)
        caller.cut_off = True
        try:
            await self.checked_read("lenient", row)
        finally:
            caller.cut_off = False

    async def checked_read(self, tool, row, in_workflow=False):
        caller = calling.get()
        before, began, caller.failed = list(self.rows()), self.clock.now, False
        try:
            result = await (self.report(tool, row) if in_workflow else self.reads[tool](row))
        except OSError:
            return
        assert result["owner"] == [caller.tenant, caller.user if tool == "mine" else None], (
            "foreign"
        )
        for row, version in result["versions"].items():
            assert version >= before[row], f"stale {tool}"
            newest = max(before[row], self.data[caller.tenant][row])
            assert version <= newest, f"uncommitted {tool}"
        overdue = OVERDUE if tool == "lenient" and caller.failed else 0
        assert began - result["at"] < TTL + overdue, f"expired {tool}"

    async def write(self):
        with contextlib.suppress(OSError):
            await self.random.choice(self.writes)(self.row())

    async def invalidate(self):
        if self.cache.current_session.tenant is None:  # it would be refused after the change
            return
        self.change(row := self.row())
        await self.app.invalidate(self.random.choice([f"rows/{row}", "rows"]))

    async def change_unreported(self):
        self.data[calling.get().tenant][UNREPORTED] += 1

    async def wait(self):
        self.clock.now += self.random.choice([1, 10, TTL - 1])

    async def switch(self):
        tool = self.random.choice([None, *self.favourites])
        self.cache.disable(tool)
        for _ in range(3):
            await self.act()
        self.cache.enable(tool)

    async def transaction(self):
        if calling.get().snapshot:
            return await self.in_transaction(self.act)

        async def body():
            with self.database_transaction(calling.get()):
                for _ in range(4):
                    await self.act()
                    await self.meanwhile()

        await self.in_transaction(body)

    async def in_transaction(self, body):
        if self.app.io.is_async:
            async with self.cache.transaction():
                return await body()
        with self.cache.transaction():
            await body()

    @contextlib.contextmanager
    def database_transaction(self, caller):
        caller.snapshot = list(self.data[caller.tenant])
        yield
        seen, caller.snapshot = caller.snapshot, None
        if self.random.random() < 0.8:  # or it rolls back
            for row in ROWS:
                self.data[caller.tenant][row] += seen[row] == UNCOMMITTED

    async def open_stream(self):
        if not calling.get().snapshot and len(self.unfinished) < 3:
            self.keep(await self.stream(self.row()))

    async def open_generator(self):
        """One that holds a session, and perhaps a transaction, across its yields."""
        caller, cache = self.caller(), self.cache
        session = cache.session(tenant=caller.tenant, user=caller.user)
        held = []
        if self.random.random() < 0.3:
            held = [cache.transaction(), self.database_transaction(caller)]

        def turns():
            with session, contextlib.ExitStack() as stack:
                for block in held:
                    stack.enter_context(block)
                for _ in range(4):
                    run(self.act_as(caller))
                    yield True

        async def async_turns():
            async with session, contextlib.AsyncExitStack() as stack:
                for block in held:
                    stack.enter_context(block)
                for _ in range(4):
                    await self.act_as(caller)
                    yield True

        if len(self.unfinished) < 3:
            generator = async_turns() if self.app.io.is_async else turns()
            bare = self.random.random() < 0.5
            self.bare_generators += bare
            self.keep(generator if bare else cache.stream(generator), bare)

    async def detour(self):
        """Make one call by a way that may lose its session."""
        name = self.random.choice(Detours.CERTAIN + Detours.MAY_BE_REFUSED)
        if name == "forked_worker" and self.random.random() < 0.7:  # a fork is slow
            return
        self.taken.add(name)
        caller, other = self.caller(), self.caller()
        refusal = [IdentityError] if name in Detours.MAY_BE_REFUSED else []
        with self.detours.session(other), contextlib.suppress(*refusal):
            await getattr(self.detours, name)(caller, self.caller())

    async def call_as(self, caller, only_read=False):
        depth, self.depth = self.depth, 3  # nothing happens meanwhile
        token = calling.set(caller)
        try:
            await (self.read() if only_read or self.random.random() < 0.8 else self.write())
        finally:
            calling.reset(token)
            self.depth = depth

    def keep(self, stream, bare=False):
        step = anext if self.app.io.is_async else next
        self.unfinished.append((lambda: self.app.io.call(step, stream, False), bare))

    async def advance(self):
        if self.unfinished and not calling.get().snapshot:
            step, bare = self.unfinished.pop(self.random.randrange(len(self.unfinished)))
            if await step():
                self.unfinished.append((step, bare))
            else:
                self.bare_generators -= bare

    # Choosing what happens

    def row(self):
        return self.random.choice(ROWS)

    def caller(self):
        return Caller(self.random.choices(TENANTS, (3, 1))[0], self.random.choice(USERS))

    async def act(self):
        weights = {self.read: 60, self.write: 8, self.invalidate: 1, self.change_unreported: 2}
        weights |= {self.wait: 3, self.open_stream: 1, self.open_generator: 2, self.advance: 12}
        if self.depth < 3:
            weights |= {self.switch: 0.5, self.transaction: 2, self.outage: 1.5}
        self.depth += 1
        with contextlib.suppress(*[IdentityError] * self.bare_generators):
            await self.random.choices(list(weights), list(weights.values()))[0]()
        self.depth -= 1

    async def act_as(self, caller):
        token = calling.set(caller)
        await self.act()
        calling.reset(token)

    async def request(self, actions):
        caller = self.caller()
        with self.cache.session(tenant=caller.tenant, user=caller.user):
            for _ in range(actions):
                await self.act_as(caller)

    async def meanwhile(self):
        """Perhaps another request, from a fresh context, so that this call can't tell."""
        if self.depth < 3 and self.random.random() < 0.25:
            await self.elsewhere(self.request(3))

    async def elsewhere(self, flow):
        if self.app.io.is_async:
            return await asyncio.create_task(flow, context=contextvars.Context())
        return contextvars.Context().run(run, flow)

    async def play(self, requests):
        for number in range(requests):
            if number % 20 == 0:  # few tools at a time, so that calls repeat
                self.favourites = self.random.sample(list(self.reads), 2)
            if number == 0:  # so far, the default caller is the only one
                await self.call_as(Caller(TENANTS[0], USERS[0]))
            await self.request(3)
            if self.random.random() < 0.3:
                await self.elsewhere(self.detour())
        calling.set(self.caller())
        while self.unfinished:
            await self.advance()


def explore(mode, seeds, requests, store=None, **options):
    seen = set()
    for seed in seeds:
        history = History(mode, seed, store, **options)
        with history.cache:
            flow = history.play(requests)
            contextvars.Context().run(asyncio.run if mode == "async" else run, flow)
        seen |= history.taken
        for event in history.app.events:
            seen.update([event.reason, event.not_stored, (event.tool, event.outcome)])
    return seen


def test_no_stale_or_foreign_result(mode):
    seen = explore(mode, range(3), 200, max_bytes=40_000, grace=5)
    reasons = {"probe_changed", "stale_if_error", "audit", "disabled", "in_transaction"}
    reasons |= {"relevant", "limit_larger"}
    assert seen >= {*Detours.CERTAIN, *Detours.MAY_BE_REFUSED}
    assert seen >= reasons | {(tool, "hit") for tool in [*History(mode, 0).reads, "report"]}


def test_none_on_any_store(mode, any_store):
    # A shared store's leases are renewed in real time, which the history's clock outruns.
    options = {"grace": 0, "lease": 86_400, "store_timeout": 10}
    assert ("report", "hit") in explore(mode, [7], 60, any_store, **options)


def generator_always_wins(variable, innermost=blocks.BlockVar._innermost):
    """A running generator's session replaces that of any context which it is given."""
    block, rivals = innermost(variable)
    return block, [] if block and block.generator else rivals


CONTROLS = REMOVALS | {
    "contexts": (contexts, "variables", lambda fingerprint: {}),
    "stamps": (MemoryStore, "stamp", gives({})),
    "isolation": (Runtime, "open_transaction", None),
    "streams": (write_streams, "watched", lambda *args: None),
    "default_caller": (sessions.Callers, "note", lambda *args: None),
    "doubt": (sessions, "_agreed", lambda session, rivals: session),
    "generators": (generators, "holder", lambda frame: None),
    "given_contexts": (blocks.BlockVar, "_innermost", generator_always_wins),
    "confinement": (semcache.cache, "confined", lambda work, context: work),
    "forks": (blocks, "forks", SimpleNamespace(watch=lambda instance: None)),
}
# Seeds that show a rare fault soon. They only save time, as the other seeds are tried after them.
FIRST_SEEDS = {
    ("witnesses", "sync"): 3,
    ("witnesses", "async"): 3,
    ("default_caller", "sync"): 3,
    ("given_contexts", "sync"): 2,
    ("isolation", "async"): 2,
    ("forks", "sync"): 5,
    ("forks", "async"): 10,
}


@pytest.mark.parametrize("part", CONTROLS)
def test_it_finds_a_wrong_result_without(part, mode, monkeypatch):
    monkeypatch.setattr(*CONTROLS[part])
    # A stream that isn't confined may first show as a call refused with no cause.
    refusal = "|can't tell who" if part == "confinement" else ""
    wrong = f"^(stale|foreign|uncommitted|expired{refusal})"
    first = FIRST_SEEDS.get((part, mode), 0)
    with pytest.raises((AssertionError, IdentityError), match=wrong):
        explore(mode, [*range(first, 30), *range(first)], 100, grace=5)
