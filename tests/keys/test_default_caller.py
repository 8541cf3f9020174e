"""A call that has lost its session never becomes the cache's own caller."""

import asyncio
import contextvars
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from semcache import Cache, IdentityError

OTHERS = [{"tenant": "globex", "user": "u1"}, {"user": "u2"}, {"vary": "admin"}, {"user": None}]


def lost(flow):
    return asyncio.create_task(flow, context=contextvars.Context())


@pytest.mark.parametrize("other", OTHERS)
async def test_the_default_caller_ends_with_the_first_other(app, other):
    app.cache.declare("inbox", ttl=60), app.cache.declare("rates", ttl=60, scope="public")
    bound_at_start = app.cache.bind(app.cache.call)
    assert await app.call("inbox", {}, "own") == "own"
    with app.cache.session(**other):
        for flow in (app.call("inbox", {}), app.call("a_write", {}), app.invalidate("orders")):
            with pytest.raises(IdentityError):
                await lost(flow)
    with pytest.raises(IdentityError, match="only until a session is opened for another"):
        bound_at_start("inbox", {}, str)
    assert await app.call("rates", {}, "public") == "public"
    with app.cache.session():
        assert await app.call("inbox", {}) == "own"


async def test_sessions_of_the_default_caller_end_only_its_session_scope(app):
    app.cache.declare("inbox", ttl=60), app.cache.declare("note", ttl=60, scope="session")
    assert await app.call("note", {}, "own") == "own"
    with app.cache.session(id="chat"):
        await app.call("inbox", {}, "mail")
        assert await lost(app.call("inbox", {})) == "mail"
        with pytest.raises(IdentityError, match="no session of its own"):
            await lost(app.call("note", {}))


@pytest.mark.parametrize(
    ("given", "who"),
    [
        ({}, ("acme", "admin")),
        ({"user": "ann"}, ("acme", "ann")),
        ({"user": None}, ("acme", None)),
        ({"tenant": "globex"}, ("globex", None)),
        ({"tenant": None}, (None, None)),
        ({"tenant": None, "user": "ann"}, (None, "ann")),
    ],
)
def test_none_is_nobody_and_only_an_omitted_name_is_the_default(given, who):
    session = Cache(tenant="acme", user="admin").session(**given)
    assert (session.tenant, session.user) == who


forked = None  # the cache that a pool's worker inherits


def whoami():
    return forked.current_session.tenant


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("forks_first", [False, True])
def test_a_forked_worker_is_nobody(forks_first, monkeypatch):
    monkeypatch.setitem(globals(), "forked", Cache(tenant="default", user="service"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        if forks_first:
            assert pool.submit(whoami).result() == "default"
        for tenant in ("acme", "globex"):
            with forked.session(tenant=tenant):
                assert pool.submit(whoami).result() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_leaves_its_parents_blocks_but_bind_takes_the_session():
    events = []
    cache = Cache(on_event=events.append)
    cache.declare("get", ttl=60)

    def read_twice():
        cache.call("get", {}, int), cache.call("get", {}, int)
        return [(event.outcome, event.not_stored) for event in events[-2:]]

    child, passed = None, False
    try:
        with cache.session(tenant="t", user="u"), cache.transaction():
            bound = cache.bind(read_twice)
            with cache.refresh():
                child = os.fork()
                seen = bound(), cache.current_session.tenant
        passed = seen == ([("miss", None), ("hit", None)], None)
    finally:
        if child == 0:
            os._exit(not passed)
    assert seen == ([("miss", "in_transaction")] * 2, "t")
    assert os.waitpid(child, 0)[1] == 0
