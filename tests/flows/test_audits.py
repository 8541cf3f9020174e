"""Checking exact hits against the tool."""

import pytest
from prometheus_client import CollectorRegistry

from semcache import Cache, ConfigError
from semcache.integrations.prometheus import SemcacheCollector
from tests.harness import Harness


async def test_a_stale_entry_is_replaced_counted_and_blamed(stored_app, caplog):
    app, registry = stored_app, CollectorRegistry()
    SemcacheCollector(app.cache, registry=registry)
    app.cache.declare("get", ttl=60, reads=["orders"], audit=1.0)
    app.cache.declare("earlier", writes=[]), app.cache.declare("cancel", writes=["order"])
    await app.call("earlier", {})
    app.clock.now += 1
    await app.call("get", {}, "open")
    await app.call("cancel", {})
    verdicts = []
    for fresh in ("cancelled", "cancelled", "gone"):
        assert await app.call("get", {}, fresh) == fresh
        verdicts.append((app.last.outcome, app.last.reason, app.last.right))
    assert verdicts == [("miss", "audit", right) for right in (False, True, False)]
    assert app.cache.ledger.tools["get"].stale_rate == pytest.approx(2 / 3)
    labels = {"tool": "get", "tier": "exact"}
    assert registry.get_sample_value("semcache_audits_wrong_total", labels) == 2
    [warning] = caplog.messages
    assert "'cancel'" in warning and "earlier" not in warning


async def test_the_share_of_a_cache_and_of_a_tool(mode):
    app = Harness(mode, tenant="t", user="u", audit=0.1, seed=1)
    app.cache.declare("usual", ttl=60), app.cache.declare("never", ttl=60, audit=0)
    for _ in range(500):
        await app.call("usual", {}), await app.call("never", {})
    tools = app.cache.ledger.tools
    assert 25 < tools["usual"].audits < 75
    assert (tools["usual"].stale_rate, tools["never"].stale_rate) == (0, None)


async def test_what_was_built_on_a_stale_entry_goes_too(app):
    app.cache.declare("get", ttl=60, audit=1.0)
    state = ["old"]

    @app.workflow()
    async def flow():
        return await app.call("get", {}, state[0])

    await flow()
    state[0] = "new"
    await app.call("get", {}, "new")
    assert await flow() == "new"


async def test_an_error_or_a_racing_write_gives_no_verdict(app):
    @app.read(audit=1.0, cache_if=lambda result: result != "error")
    async def get():
        if len(app.runs) == 3:
            await app.invalidate("")
        return ["old", "error", "new"][len(app.runs) - 1]

    assert [await get(), await get(), await get()] == ["old", "error", "new"]
    assert [event.right for event in app.events] == [None] * 3


def test_a_share_is_at_most_one():
    with pytest.raises(ConfigError, match="audit"):
        Cache(audit=2)
