"""What is stored, for how long, and what a hit gives back."""

import logging
import threading
import tracemalloc
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from semcache import Cache, ConfigError, Semantic
from semcache.stores.memory import MemoryStore
from tests.harness import Harness


class Query(BaseModel):
    text: str


@dataclass
class Answer:
    query: Query
    tags: list


async def test_a_write_always_runs(app):
    app.cache.declare("pay", writes=[])
    assert [await app.call(name, {}, n) for name in ("pay", "unknown") for n in (1, 2)] == [
        1,
        2,
    ] * 2
    assert [event.reason for event in app.events] == ["write"] * 2 + ["no_policy"] * 2


async def test_exceptions_are_not_stored(app):
    @app.read()
    async def flaky():
        if len(app.runs) == 1:
            raise KeyError("down")
        return "up"

    with pytest.raises(KeyError):
        await flaky()
    assert (app.last.error, app.last.not_stored) == ("KeyError", "error")
    assert await flaky() == "up"


def test_stop_iteration_passes_through():
    cache = Cache(tenant="t", user="u")
    with pytest.raises(StopIteration):
        cache.read(ttl=1, name="first")(lambda: next(iter([])))()


@pytest.mark.parametrize(
    ("cache_if", "error"),
    [
        (lambda result: "error" not in result, {"error": 1}),
        (lambda result: result["ok"], {"raises": "KeyError"}),
        ({"not_matches": "^Error"}, "Error: no such order"),
        ({"not_matches": '"error":'}, {"error": 1}),
        ({"matches": '"ok"'}, Query(text="failed")),
        (None, ValueError("returned, not raised")),
    ],
)
async def test_error_results_are_not_stored(app, cache_if, error):
    app.cache.declare("get", ttl=60, cache_if=cache_if)
    assert await app.call("get", {}, error) is error
    assert await app.call("get", {}, {"ok": 1}) == {"ok": 1}
    assert await app.call("get", {}, "unused") == {"ok": 1}


async def test_a_hit_is_an_equal_private_copy(stored_app):
    @stored_app.read()
    async def ask(query):
        return Answer(query, [("a", 1)])

    for _ in range(3):
        answer = await ask(Query(text="x"))
        assert answer == Answer(Query(text="x"), [("a", 1)])
        answer.tags.clear()
    assert stored_app.runs == ["ask"]


@pytest.mark.parametrize("value", [None, False, 0, "", []])
async def test_empty_results_are_results(app, value):
    app.cache.declare("get", ttl=60)
    await app.call("get", {}, value)
    assert await app.call("get", {}, "unused") == value


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("where", ["argument", "result"])
async def test_what_cannot_be_stored_passes_through_with_one_warning(app, caplog, where, big):
    odd = "x" * 5_000_000 if big else threading.Lock()
    app.cache.declare("get", ttl=60)
    arguments, result = ({"a": odd}, 1) if where == "argument" else ({}, odd)
    for _ in range(3):
        assert await app.call("get", arguments, result) is result
    assert len(app.runs) == 3
    [warning] = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert warning.getMessage().startswith("get: ")


async def test_a_tool_that_changes_its_arguments_is_stored_under_the_original(app):
    @app.read()
    async def take(items):
        return items.pop()

    assert [await take([1, 2]), await take([1]), await take([1, 2])] == [2, 1, 2]
    assert len(app.runs) == 2


async def test_a_lifetime_counts_from_the_start_of_the_fetch_and_hits_do_not_extend_it(stored_app):
    app = stored_app

    @app.read(ttl=60)
    async def slow():
        app.clock.now += 20

    await slow()
    for remaining in (30, 20, 10):
        app.clock.now += 10
        await slow()
        assert (app.last.outcome, app.last.ttl_remaining) == ("hit", remaining)
    app.clock.now += 10
    await slow()
    assert (app.last.outcome, app.last.reason) == ("miss", "expired")


async def test_a_clock_that_jumps_back_does_not_extend_a_lifetime(app):
    app.cache.declare("get", ttl=60)
    await app.call("get", {}, "old")
    app.clock.now -= 3600
    assert await app.call("get", {}, "new") == "new"


async def test_a_shortened_ttl_applies_to_entries_already_stored(mode):
    before = Harness(mode, tenant="t", user="u")
    store = before.cache._runtime.store
    before.cache.declare("get", ttl=600)
    await before.call("get", {}, "old")
    after = Harness(mode, store, tenant="t", user="u")
    after.cache.declare("get", ttl=10)
    assert await after.call("get", {}, "new") == "old"
    after.clock.now += 10
    assert await after.call("get", {}, "new") == "new"


@pytest.mark.parametrize("method", ["get", "stamp", "put"])
async def test_when_the_store_fails_the_tool_runs(app, monkeypatch, method):
    async def fail(*args):
        raise OSError("down")

    monkeypatch.setattr(MemoryStore, method, fail)
    app.cache.declare("get", ttl=60)
    assert [await app.call("get", {}, n) for n in (1, 2)] == [1, 2]
    assert "store_error" in (app.last.reason, app.last.not_stored)


def fail(*args):
    raise RuntimeError("down")


@pytest.mark.parametrize("broken", [{"model": fail}, {"verifier": fail, "threshold": 0.5}])
async def test_when_a_model_fails_the_tool_runs_and_exact_caching_goes_on(app, broken):
    app.cache.declare("search", ttl=60, semantic=Semantic("q", **broken))
    queries = ["reset my password", "recover my password", "reset my password"]
    assert [await app.call("search", {"q": q}, n) for n, q in enumerate(queries)] == [0, 1, 0]


def test_the_memory_store_stays_within_its_bytes():
    limit = 1_000_000
    cache = Cache(max_bytes=limit, tenant="t", user="u")
    cache.declare("get", ttl=60, reads=["items/{n}"])
    tracemalloc.start()
    for n in range(3000):
        cache.call("get", {"n": n}, lambda: "x" * 200)
        assert cache.call("get", {"n": 0}, lambda: "evicted") != "evicted"
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert limit / 2 < held < limit * 1.1
    assert cache.call("get", {"n": 1}, lambda: "evicted") == "evicted"


def test_threads_never_read_behind_a_write():
    cache, state, lock, stale = (
        Cache(tenant="t", user="u", max_bytes=5000),
        [0, 0],
        threading.Lock(),
        [],
    )
    get = cache.read(ttl=60, reads=["n/{i}"], name="get")(lambda i: state[i])

    @cache.write(writes=["n/{i}"])
    def bump(i):
        with lock:
            state[i] += 1
            return state[i]

    def work(i):
        for _ in range(500):
            floor = bump(i)
            stale.extend(value for value in (get(i), get(i)) if value < floor)

    threads = [threading.Thread(target=work, args=(i % 2,)) for i in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (stale, state) == ([], [1500, 1500])


async def test_an_async_test_never_lets_an_error_in(app):
    async def is_answer(result):
        return False

    with pytest.raises(ConfigError, match="cache_if: give a plain function"):
        app.cache.declare("get", ttl=60, cache_if=is_answer)
    app.cache.declare("get", ttl=60)
    await app.call("get", {}, "Error", cache_if=is_answer)
    assert app.last.not_stored == "cache_if"


async def test_a_pattern_reads_bytes_as_text(app):
    app.cache.declare("get", ttl=60, cache_if={"not_matches": "^Error"})
    await app.call("get", {}, b"Error: 503")
    assert await app.call("get", {}, b"fine") == b"fine"


async def test_an_entry_made_by_a_refresh_is_a_semantic_neighbour(app):
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))
    with app.cache.refresh():
        await app.call("ask", {"q": "How do I reset my password?"}, "first")
    assert await app.call("ask", {"q": "how can I reset my password"}, "second") == "first"
    with app.cache.refresh():
        assert await app.call("ask", {"q": "how can I reset my password"}, "third") == "third"
    assert app.last.reason == "refresh"


def test_warnings_quote_no_exception(caplog):
    cache = Cache(tenant="t", user="u", on_event=lambda event: {}["secret"])
    cache.read(name="get", ttl=60, instance_key=lambda self: {}[self])(lambda self: 1)("secret")
    assert caplog.text.count("KeyError") == 2
    assert "secret" not in caplog.text


async def test_an_entry_that_outlived_its_tokens_is_not_counted_as_invalidated(app):
    app.cache.declare("get", ttl=4000, reads=["orders/{id}"])
    app.cache.declare("other", ttl=9000, reads=[])
    await app.call("get", {"id": 1})
    await app.call("other", {"id": 1})
    await app.call("get", {"id": 1})
    await app.call("other", {"id": 2})
    app.clock.now += 5000
    await app.call("other", {"id": 3})
    await app.call("get", {"id": 1})
    assert (app.last.outcome, app.cache.ledger.total.invalidated) == ("miss", 0)


async def test_expired_entries_go_even_behind_one_that_lasts(app):
    app.cache.declare("lasting", ttl=10**6, reads=[])
    app.cache.declare("brief", ttl=10, reads=[])
    await app.call("lasting", {}, "kept")
    for n in range(500):
        app.clock.now += 1
        await app.call("brief", {"n": n})
    assert app.cache.purge(tool="brief") < 30
    assert await app.call("lasting", {}) == "kept"
