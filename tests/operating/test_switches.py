"""Switching a tool off for every worker."""

import pytest
import redis

from semcache import Cache, Semantic, StoreError
from semcache.operating import background
from semcache.support import loops
from tests.cli.commands import semcache
from tests.harness import Harness
from tests.servers import eventually


@pytest.fixture
def workers(shared_url, monkeypatch):
    monkeypatch.setattr(background, "POLL_SECONDS", 0.02)
    made = []

    def make(**options):
        events = []
        cache = Cache(
            shared_url, tenant="t", user="u", store_timeout=10, on_event=events.append, **options
        )
        cache.declare("get", ttl=60), cache.declare("other", ttl=60)
        cache.reason = lambda tool="get", **args: (cache.call(tool, args, int), events[-1].reason)[
            1
        ]
        made.append(cache)
        return cache

    yield make
    for cache in made:
        cache.close()


async def switch(app, name, *arguments, **options):
    method = getattr(app.cache, f"a{name}" if app.io.is_async else name)
    await app.io.call(lambda: method(*arguments, **options))


async def test_reads_and_workflows_stop_while_writes_and_keys_go_on(mode, any_store, tmp_path):
    keys = f"sqlite:///{tmp_path}/keys.db"
    app = Harness(mode, any_store, tenant="t", user="u", store_timeout=10, idempotency_store=keys)
    app.cache.declare("get", ttl=60), app.cache.declare("pay", idempotency_key="key")

    @app.workflow()
    async def flow(value):
        return await app.call("get", {}, app.value)

    app.value = "old"
    await flow(1)
    await switch(app, "disable", "get")
    app.value = "new"
    assert await flow(1) == "new"
    assert [event.reason for event in app.events[-2:]] == ["disabled", "disabled"]
    await switch(app, "disable", None)
    assert [await app.call("pay", {"key": 1}, n) for n in (1, 2)] == [1, 1]
    await switch(app, "enable", None)
    assert (await app.call("get", {}, "newer"), app.last.reason) == ("newer", "invalidated")
    app.cache.close()


async def test_the_semantic_tier_alone(app):
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))
    first, second = {"q": "how do I reset my password"}, {"q": "How do I reset my password?"}

    @app.workflow()
    async def flow():
        return await app.call("ask", second, "own")

    await app.call("ask", first, "borrowed")
    assert await flow() == "borrowed"
    await switch(app, "disable", "ask", semantic=True)
    assert (await flow(), app.events[-2].reason) == ("own", "disabled")
    assert await app.call("ask", first) == "borrowed"


async def test_set_semantic_also_stops_a_workflow_that_was_built_on_a_semantic_hit(app):
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))

    @app.workflow()
    async def flow():
        return await app.call("ask", {"q": "How do I reset my password?"}, "own")

    await app.call("ask", {"q": "how do I reset my password"}, "borrowed")
    assert await flow() == "borrowed"
    app.cache.set_semantic("ask", False)
    assert (await flow(), app.events[-2].reason) == ("own", "disabled")


def test_set_semantic_stays_in_its_process_and_apart_from_the_shared_switches(workers):
    def is_off(cache):
        cache.purge()
        return cache.reason("ask", q="reset my password") == "disabled"

    here, there = workers(), workers()
    for cache in (here, there):
        cache.declare("ask", ttl=60, semantic=Semantic("q"))
    here.set_semantic("ask", False)
    here.disable("get")  # which saves this process's shared switches
    eventually(lambda: there.reason() == "disabled")
    assert (is_off(here), is_off(there)) == (True, False)
    here.enable(None)
    assert is_off(here)
    here.disable("ask", semantic=True)
    here.set_semantic("ask", True)
    assert is_off(here)


def test_set_semantic_needs_no_store(tmp_path):
    with Cache(f"unix://{tmp_path}/none.sock") as cache:
        cache.declare("ask", ttl=60, semantic=Semantic("q"))
        cache.set_semantic("ask", False)


def test_every_worker_obeys_and_a_later_one_at_once(workers, shared_url):
    running, apart = workers(), workers(namespace="apart")
    running.reason()
    assert "disabled for every tool" in semcache("disable", "--all", "--store", shared_url).stdout
    eventually(lambda: running.reason() == "disabled")
    assert (workers().reason(), apart.reason()) == ("disabled", "not_found")
    workers().enable("get")
    eventually(lambda: running.reason() == "same_arguments")
    running.purge()
    assert workers().reason("other") == "disabled"


def test_a_worker_that_was_out_of_threads_at_first_still_obeys(workers, monkeypatch):
    def refuse(function):
        raise RuntimeError("can't start new thread")

    worker = workers()
    with monkeypatch.context() as patch:
        patch.setattr(loops, "start_without_locks", refuse)
        worker.reason()
    assert worker.reason() == "same_arguments"
    workers().disable("get")
    eventually(lambda: worker.reason() == "disabled")


def test_a_running_worker_puts_back_a_switch_that_the_store_lost(redis_url):
    with Cache(redis_url, store_timeout=10) as cache, redis.Redis.from_url(redis_url) as client:
        cache.disable("get")
        client.flushall()
        eventually(lambda: client.keys("*switches"))


def test_while_the_store_is_down_it_holds_here_and_says_so(tmp_path):
    events = []
    with Cache(
        f"unix://{tmp_path}/none.sock", tenant="t", user="u", on_event=events.append
    ) as cache:
        cache.declare("get", ttl=60)
        with pytest.raises(StoreError):
            cache.disable("get")
        cache.call("get", {}, int)
    assert events[-1].reason == "disabled"


def test_a_slip_in_the_name_or_the_namespace_is_pointed_out(tmp_path):
    url = f"sqlite:///{tmp_path}/cache.db"
    with Cache(url, tenant="t", user="u") as cache:
        cache.declare("get_order", ttl=60)
        cache.call("get_order", {}, int)
    disable = "disable", "--store", url
    assert semcache(*disable, "get_order").stderr == ""
    assert "did you mean 'get_order'" in semcache(*disable, "get_ordr", "--json").stderr
    assert "--namespace" in semcache(*disable, "get_order", "--namespace", "other").stderr
