"""The rules of idempotency keys, on every idempotency store, sync and async."""

import asyncio
import contextlib
import contextvars
import threading
from datetime import date
from decimal import Decimal

import pytest

from semcache import Cache, ConfigError, IdempotencyError
from semcache.adapters import CallInfo
from tests.harness import Harness


@pytest.fixture
def app(mode, shared_url):
    harness = Harness(mode, shared_url, tenant="acme", user="ann", store_timeout=10)
    with harness.cache:
        yield harness


async def refused(flow):
    with pytest.raises(IdempotencyError) as caught:
        await flow
    return caught.value.reason.removeprefix("idempotency_")


def paying(app, **policy):
    @app.write(idempotency_key="key", **policy)
    async def pay(amount, key=None, trace=None):
        return {"paid": Decimal(amount), "on": (date(2026, 1, len(app.runs)),)}

    return pay


async def test_a_repeat_gets_its_own_copy_of_the_first_result(app):
    pay = paying(app, ignore=["trace"])
    (await pay(5, "k", trace=1)).clear()
    assert await pay(amount=5, key="k", trace=2) == {"paid": Decimal(5), "on": (date(2026, 1, 1),)}
    assert (app.runs, app.last.outcome, app.last.reason) == (["pay"], "write", "idempotent_repeat")
    assert await refused(pay(6, "k")) == "conflict"
    assert (app.last.reason, app.last.error) == ("idempotency_conflict", "IdempotencyError")
    await pay(5, "other")
    await pay(5)
    await pay(5)
    assert len(app.runs) == 4


async def test_keys_come_from_a_function_or_the_call(app):
    app.cache.declare("ship", idempotency_key=lambda arguments: (arguments["order"], "ship"))
    assert [await app.call("ship", {"order": 7}, n) for n in range(2)] == [0, 0]
    assert await app.call("ship", {"order": 7}, 2, idempotency_key="k") == 2
    for _ in range(2):  # no policy, a result of None, and another tool's key
        assert await app.call("mail", {}, None, idempotency_key="k") is None
    assert app.runs == ["ship", "ship", "mail"]


async def test_no_result_crosses_callers(app, mode, shared_url):
    pay = paying(app)
    await pay(5, "k")
    for who in ({"user": "bob"}, {"user": "ann", "vary": "admin"}, {}):
        with app.cache.session(tenant="acme", **who):
            assert await refused(pay(5, "k")) == "conflict"
    with app.cache.session(tenant="acme", user="ann"):
        await pay(5, "k")
    assert len(app.runs) == 1
    with app.cache.session(tenant="globex", user="ann"):
        await pay(5, "k")
    other = Harness(mode, shared_url, tenant="acme", user="ann", namespace="other")
    with other.cache:
        await paying(other)(5, "k")
    assert (len(app.runs), len(other.runs)) == (2, 1)


async def test_a_key_outlives_a_deploy_and_a_purge_of_others_for_a_day(app, mode, shared_url):
    first = await paying(app)(5, "k")
    app.cache.purge(user="bob")
    later = Harness(mode, shared_url, tenant="acme", user="ann")
    with later.cache:
        pay = paying(later, version="2")
        later.clock.now += 86_399
        assert (await pay(5, "k"), later.runs) == (first, [])
        later.clock.now += 2
        assert (await pay(6, "k"))["paid"] == 6


async def test_concurrent_duplicates_wait_for_one_run(app):
    gate = app.gate()

    @app.write(idempotency_key="key")
    async def pay(key):
        await gate.pause()
        return [len(app.runs)]

    calls = [app.start(pay("k")) for _ in range(4)]
    await gate.reached()
    with pytest.raises(IdempotencyError, match="still running"):
        await app.cache.aresolve("pay", "k", applied=False)
    gate.open()
    assert await asyncio.gather(*calls) == [[1]] * 4


async def test_an_attempt_that_raised_is_unknown_until_it_is_resolved(app):
    @app.write(idempotency_key="key")
    async def pay(key):
        if len(app.runs) <= 2:
            raise TimeoutError("card 4242")
        return "paid"

    for key in ("lost", "landed"):
        with pytest.raises(TimeoutError):
            await pay(key)
        with pytest.raises(IdempotencyError, match="raised TimeoutError, so its outcome is unkn"):
            await pay(key)
    app.cache.resolve("pay", "lost", applied=False)
    await app.cache.aresolve("pay", "landed", applied=True, result="found")
    assert [await pay("lost"), await pay("landed"), len(app.runs)] == ["paid", "found", 3]
    assert await refused(app.cache.aresolve("pay", "lost", applied=False)) == "conflict"
    assert await refused(app.cache.aresolve("pay", "typo", applied=False)) == "not_found"


async def test_a_result_that_cannot_be_stored_is_not_made_again(app):
    lock = threading.Lock()
    assert await app.call("pay", {}, lock, idempotency_key="k") is lock
    assert await refused(app.call("pay", {}, idempotency_key="k")) == "result_lost"
    assert await refused(app.cache.aresolve("pay", "k", applied=False)) == "conflict"
    app.cache.resolve("pay", "k", applied=True, result="receipt")
    assert (await app.call("pay", {}, idempotency_key="k"), app.runs) == ("receipt", ["pay"])


@pytest.fixture
def cache(tmp_path):
    with Cache(f"sqlite:///{tmp_path}/cache.db", tenant="acme", user="ann") as cache:
        yield cache


@pytest.mark.parametrize("key", ["", " ", True, 1.5, object(), (), ("a", None), "\ud800"], ids=type)
def test_a_bad_key_refuses_the_write(cache, key):
    with pytest.raises(IdempotencyError, match="idempotency key"):
        cache.call("pay", {}, pytest.fail, idempotency_key=key)


def test_arguments_may_be_large_but_must_be_comparable(cache):
    for n in range(2):
        assert cache.call("put", {"file": b"x" * 2**22}, lambda n=n: n, idempotency_key=0) == 0
    with pytest.raises(IdempotencyError, match="ignore="):
        cache.call("pay", {"client": object()}, pytest.fail, idempotency_key="k")


def test_a_keyed_write_invalidates_and_its_repeat_does_not(cache):
    cache.declare("get", ttl=60)
    for n, expected in enumerate([0, 1, 1]):
        assert cache.call("get", {}, lambda n=n: n) == expected
        cache.call("pay", {}, lambda: None, idempotency_key="k")


async def test_a_plain_function_that_returns_a_coroutine_runs_once(cache):
    runs = []

    async def charge():
        await asyncio.sleep(0)
        runs.append(1)
        return "paid"

    pay = cache.write(name="pay", idempotency_key="key")(lambda key: charge())
    assert await asyncio.gather(pay("k"), pay("k")) == ["paid", "paid"]
    assert (await pay("k"), runs) == ("paid", [1])


@pytest.mark.parametrize("named", [None, "memory://", "keys.db"])
def test_a_memory_cache_says_what_to_set(named):
    cache = Cache(tenant="acme", idempotency_store=named)
    assert cache.call("pay", {}, lambda: "no key") == "no key"
    with pytest.raises(ConfigError, match="set idempotency_store"):
        cache.call("pay", {}, pytest.fail, idempotency_key="k")


async def test_a_write_that_pauses_finishes_later_and_only_once(app):
    asks = CallInfo(paused=lambda outcome: outcome == "may I?" or type(outcome) is LookupError)
    call = app.cache.acall if app.io.is_async else app.cache.call

    def pay(execute):
        return app.io.call(lambda: call("pay", {}, execute, info=asks, idempotency_key="k"))

    def ask():
        raise LookupError

    with pytest.raises(LookupError):
        await pay(ask)
    assert await pay(lambda: "may I?") == "may I?"
    assert await pay(lambda: "paid") == "paid"
    assert await pay(ask) == await pay(lambda: "paid again") == "paid"


async def test_a_test_for_pauses_that_fails_frees_nothing(app):
    options = {"info": CallInfo(paused=lambda outcome: 1 / 0), "idempotency_key": "k"}
    assert [await app.call("pay", {}, n, **options) for n in range(2)] == [0, 0]


async def test_a_stream_holds_no_claim_and_its_outcome_is_left_open(app):
    stream = await app.call("deploy", {}, (line for line in "ab"), idempotency_key="k")
    assert await refused(app.call("deploy", {}, idempotency_key="k")) == "unknown"
    assert list(stream) == ["a", "b"]
    app.cache.resolve("deploy", "k", applied=False)
    assert await app.call("deploy", {}, "again", idempotency_key="k") == "again"


async def test_a_key_outlasts_an_edit_of_the_tool(app):
    app.cache.declare("pay", idempotency_key="key")
    bodies = [lambda key: "first", lambda key: "edited"]
    assert [app.cache.wrap(body, name="pay")("k") for body in bodies] == ["first", "first"]


@pytest.mark.parametrize("commits", [True, False])
async def test_a_write_in_a_transaction_is_settled_when_that_ends(mode, shared_url, commits):
    app = Harness(mode, shared_url, tenant="acme", store_timeout=10, flight_timeout=0.05)
    pay, outside = paying(app), contextvars.copy_context()
    with app.cache:
        with contextlib.suppress(KeyError), app.cache.transaction():
            first = await pay(5, "k")
            assert await pay(5, "k") == first
            assert await refused(pay(6, "k")) == "conflict"
            other = asyncio.create_task(pay(5, "k"), context=outside)
            assert await refused(other) == "in_progress"
            if not commits:
                raise KeyError
        if commits:
            assert await pay(5, "k") == first
        else:
            assert await refused(pay(5, "k")) == "unknown"
    assert app.runs == ["pay"]
