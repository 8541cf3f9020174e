"""A purge leaves no query text and no result, wherever the cache had put them."""

import pytest
import redis

from semcache import Cache, IdempotencyError, Semantic
from tests.cli.commands import semcache
from tests.harness import Harness

QUERY, POLITE = "notes on the divorce", "Notes on the divorce?"
ANN = {"tenant": "acme", "user": "ann"}


def held(url, text, tmp_path):
    """Whether the text is in a SQLite store's files or a Redis store's values."""
    if url.startswith("sqlite"):
        return any(text.encode() in file.read_bytes() for file in tmp_path.rglob("*.db*"))
    kind = redis.RedisCluster if redis.from_url(url).info()["cluster_enabled"] else redis.Redis
    with kind.from_url(url) as client:
        values = [
            client.lrange(key, 0, -1) if client.type(key) == b"list" else [client.get(key)]
            for key in client.scan_iter()
            if client.type(key) in (b"list", b"string")
        ]
    return any(text.encode() in value for some in values for value in some)


def searching(mode, store, reads="customers/{id}", **policy):
    app = Harness(mode, store, **ANN, store_timeout=10)
    app.cache.declare("search", ttl=60, reads=[reads], semantic=Semantic("q"), **policy)
    app.cache.load_models()
    return app


@pytest.mark.parametrize("then", ["audited", "switched_off", "dropped", "changed"])
async def test_text_goes_whatever_became_of_its_entry(mode, shared_url, tmp_path, then):
    reads = "customers/{@result}" if then == "changed" else "customers/{id}"
    app = searching(mode, shared_url, reads, audit=float(then == "audited"))
    with app.cache:
        await app.call("search", {"id": 8, "q": "opening hours"}, 8)
        await app.call("search", {"id": 7, "q": QUERY}, 7)
        if then != "audited":
            await app.invalidate("customers/7")
            app.cache.set_semantic("search", then == "changed")
        with app.cache.refresh() if then == "dropped" else app.cache.session():
            result = {"dropped": "Error: gone", "changed": 9}.get(then, 7)
            await app.call("search", {"id": 7, "q": QUERY}, result)
        assert held(shared_url, QUERY, tmp_path)
        app.cache.purge(resource="customers/7")
        assert not held(shared_url, QUERY, tmp_path)
        assert held(shared_url, "opening hours", tmp_path) or then == "changed"


async def test_text_in_memory_goes_though_its_entry_is_gone():
    app = searching("sync", None)
    for id in (7, 8):
        await app.call("search", {"id": id, "q": QUERY}, id)
    app.cache.set_semantic("search", False)
    with app.cache.refresh():
        await app.call("search", {"id": 7, "q": QUERY}, "Error: gone")
    app.cache.purge(resource="customers/7")
    assert len(app.cache._runtime.semantic._neighbours.buckets) == 1


@pytest.mark.parametrize("filters", [{"tool": "search"}, {"user": "ann"}])
async def test_a_workflow_goes_with_its_step(mode, shared_url, tmp_path, filters):
    app = searching(mode, shared_url, scope="tenant", probe=lambda arguments: 1)

    @app.workflow(ignore=["q"])
    async def brief(number, q):
        return f"brief: {await app.call('search', {'id': 7, 'q': q})}"

    with app.cache:
        await app.call("search", {"id": 7, "q": QUERY}, "12 Elm Street")
        with app.cache.session(user="bob"):
            await brief(1, QUERY), await brief(2, POLITE)
            assert app.last.not_stored == "nested_uncacheable"
        assert app.cache.purge(**filters) == 2
        assert not held(shared_url, QUERY, tmp_path)
        assert not held(shared_url, "12 Elm Street", tmp_path)


@pytest.mark.parametrize(
    "filters", [ANN, {"tool": "ship"}, {"resource": "customers/7"}, {"resource": "customers/7/a"}]
)
async def test_a_key_loses_its_result_and_still_holds(mode, shared_url, tmp_path, filters):
    app = Harness(mode, shared_url, idempotency_may_forget=True, store_timeout=10)
    for tool in ("ship", "bill"):
        app.cache.declare(tool, writes=["customers/{id}"], idempotency_key="id")
    with app.cache:
        with app.cache.session(**ANN):
            await app.call("ship", {"id": 7}, "12 Elm Street")
        with app.cache.session(tenant="acme", user="bob"):
            await app.call("bill", {"id": 8}, "3 Oak Lane")
            app.cache.purge(**filters)
            assert await app.call("bill", {"id": 8}) == "3 Oak Lane"
        assert not held(shared_url, "12 Elm Street", tmp_path)
        with app.cache.session(**ANN), pytest.raises(IdempotencyError, match="has been purged"):
            await app.call("ship", {"id": 7})
    assert app.runs == ["ship", "bill"]


def test_the_command_erases_results_of_keys_expired_ones_too(tmp_path):
    url = f"sqlite:///{tmp_path}/cache.db"
    for key, options in enumerate([{}, {"clock": lambda: 1.0}]):
        with Cache(url, **ANN, **options) as cache:
            cache.call("ship", {}, lambda: "12 Elm Street", idempotency_key=key)
    assert semcache("purge", "--store", url, "--user", "ann").returncode == 0
    assert not held(url, "12 Elm Street", tmp_path)
