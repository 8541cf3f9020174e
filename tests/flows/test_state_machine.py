"""Random histories of reads, writes, failures, tenants and time, against a plain model."""

import asyncio
import contextlib
import contextvars

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from semcache.driver import run
from semcache.stores.memory import MemoryStore
from tests.harness import Harness

TTL = 50
callers = st.tuples(st.sampled_from(["acme", "globex"]), st.sampled_from(["u1", "u2"]))
rows = st.sampled_from([0, 1])
tools = st.sampled_from(["row", "table", "mine", "report"])


class History(RuleBasedStateMachine):
    def __init__(self, mode):
        super().__init__()
        app = self.app = Harness(mode, max_bytes=12_000, grace=5)
        self.runner = asyncio.Runner()
        self.data = {"acme": [0, 0], "globex": [0, 0]}
        self.interrupt = None

        async def answer(owner, row):
            table = self.data[app.cache.current_session.tenant]
            result = owner, list(table) if row is None else table[row], app.clock.now
            await self.interrupted()
            return result

        @app.read(ttl=TTL, scope="tenant", reads=["rows/{row}"])
        async def row(row):
            return await answer(app.cache.current_session.tenant, row)

        @app.read(ttl=TTL, scope="tenant", reads=["rows"], ignore=["row"])
        async def table(row):
            return await answer(app.cache.current_session.tenant, None)

        @app.read(ttl=TTL)
        async def mine(row):
            session = app.cache.current_session
            return await answer((session.tenant, session.user), row)

        @app.workflow()
        async def report(number):
            result = await row(number)
            await self.interrupted()
            return result

        @app.write(writes=["rows/{row}"])
        async def bump(row, failure):
            await self.interrupted()
            self.data[app.cache.current_session.tenant][row] += 1
            if failure:
                raise failure

        self.tools = {"row": row, "table": table, "mine": mine, "report": report}
        self.bump = bump

    def teardown(self):
        self.runner.close()

    def play(self, flow):
        return self.runner.run(flow) if self.app.io.is_async else run(flow)

    async def interrupted(self):
        step, self.interrupt = self.interrupt, None
        if step:
            await step()

    async def checked_read(self, caller, tool, row):
        tenant, user = caller
        before = list(self.data[tenant])
        with self.app.cache.session(tenant=tenant, user=user):
            owner, value, fetched_at = await self.tools[tool](row)
        assert owner == (caller if tool == "mine" else tenant), "foreign"
        pairs = zip(value, before, strict=True) if tool == "table" else [(value, before[row])]
        assert all(got >= floor for got, floor in pairs), "stale"
        assert self.app.clock.now - fetched_at < TTL, "expired"

    async def write(self, caller, row, failure=None):
        with self.app.cache.session(tenant=caller[0]), contextlib.suppress(OSError):
            await self.bump(row, failure)

    @rule(caller=callers, tool=tools, row=rows)
    def read(self, caller, tool, row):
        self.play(self.checked_read(caller, tool, row))

    @rule(caller=callers, row=rows, failure=st.sampled_from([None, OSError, TimeoutError]))
    def write_or_fail(self, caller, row, failure):
        self.play(self.write(caller, row, failure))

    @rule(caller=callers, tool=tools, row=rows)
    def write_during_a_read(self, caller, tool, row):
        # From a fresh context, so that the read can't tell that a write happened.
        self.interrupt = lambda: self.elsewhere(self.write(caller, row))
        self.read(caller, tool, row)
        self.interrupt = None

    @rule(caller=callers, tool=tools, row=rows)
    def read_during_a_write(self, caller, tool, row):
        self.interrupt = lambda: self.checked_read(caller, tool, row)
        self.play(self.write(caller, row))

    @rule(caller=callers, tool=tools, row=rows)
    def read_that_fails(self, caller, tool, row):
        async def fail():
            raise OSError

        self.interrupt = fail
        with contextlib.suppress(OSError):
            self.read(caller, tool, row)
        self.interrupt = None

    @rule(caller=callers, row=rows)
    def change_elsewhere(self, caller, row):
        self.data[caller[0]][row] += 1
        self.play(self.app.invalidate(f"rows/{row}", tenant=caller[0]))

    @rule(seconds=st.sampled_from([1, 10, TTL - 1]))
    def wait(self, seconds):
        self.app.clock.now += seconds

    async def elsewhere(self, flow):
        if self.app.io.is_async:
            return await asyncio.create_task(flow, context=contextvars.Context())
        return contextvars.Context().run(run, flow)


def explore(mode):
    options = settings(
        max_examples=60, stateful_step_count=50, phases=[Phase.generate], report_multiple_bugs=False
    )
    run_state_machine_as_test(lambda: History(mode), settings=options)


def test_no_stale_or_foreign_result(mode):
    explore(mode)


def test_it_finds_a_stale_result_when_stamps_are_disabled(mode, monkeypatch):
    async def no_stamps(*args):
        return {}

    monkeypatch.setattr(MemoryStore, "stamp", no_stamps)
    with pytest.raises(AssertionError, match="stale"):
        explore(mode)
