"""Random histories with transactions that the cache isn't told of, and errors as values."""

import asyncio
import contextvars

import pytest

from semcache.driver import run
from semcache.flows import fetching
from semcache.keys.uncommitted import Uncommitted
from tests.flows.test_state_machine import History, calling


class ReadCommitted:
    """The rows as a transaction with no snapshot sees them: its own changes, over the latest."""

    def __init__(self, committed):
        self.committed, self.changed = committed, {}

    def __getitem__(self, row):
        return self.changed.get(row, self.committed[row])

    def __setitem__(self, row, version):
        self.changed[row] = version


class Requests(History):
    async def answer(self, rows, personal=False):
        result = await super().answer(rows, personal)
        if self.random.random() < 0.05:
            return result | {"error": "busy"}
        return result

    async def act(self):
        self.depth += 1
        await self.random.choices([self.read, self.write], [8, 1])[0]()
        self.depth -= 1

    async def request(self, actions):
        """It commits or rolls back just before its session ends."""
        caller = self.caller()
        caller.snapshot = rows = ReadCommitted(self.data[caller.tenant])
        calling.set(caller)
        with self.cache.session(tenant=caller.tenant, user=caller.user):
            self.depth += 1
            for _ in range(actions):
                await self.act()
                await self.meanwhile()
            self.depth -= 1
            if self.random.random() < 0.5:
                for row in rows.changed:
                    rows.committed[row] += 1

    async def play(self, requests):
        for number in range(requests):
            if number % 10 == 0:
                self.favourites = self.random.sample(list(self.reads), 2)
            await self.request(4)


def explore(mode, requests, store=None):
    history = Requests(mode, 1, store, grace=0, store_timeout=10, record_data=True)
    with history.cache:
        contextvars.Context().run(asyncio.run if mode == "async" else run, history.play(requests))
    hits = [event for event in history.app.events if event.outcome == "hit"]
    assert not any("error" in event.result for event in hits), "stale error"
    return hits


def test_no_uncommitted_row_or_error_is_served(mode, any_store):
    assert explore(mode, 20 if any_store else 200, any_store)


@pytest.mark.parametrize(
    ("owner", "part"),
    [(Uncommitted, "add"), (Uncommitted, "writer_of"), (fetching, "why_no_answer")],
)
def test_it_finds_a_wrong_result_without(owner, part, monkeypatch):
    monkeypatch.setattr(owner, part, lambda *args: None)
    with pytest.raises(AssertionError, match=r"^(stale|uncommitted)"):
        explore("sync", 200)
