"""A read that starts after a write has returned never gets an older result."""

import asyncio
import enum
import functools
from concurrent.futures import Future
from decimal import Decimal
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semcache import Cache


@pytest.fixture
def shop(stored_app):
    app = stored_app
    app.orders = {"7": "open", "8": "open"}
    app.during_read = app.during_write = None

    @app.read(reads=["orders/{order}"])
    async def get(order):
        status = app.orders[order]
        step, app.during_read = app.during_read, None
        if step:
            await step()
        return status

    @app.write(writes=["orders/{order}"])
    async def put(order, status):
        step, app.during_write = app.during_write, None
        try:
            if step:
                await step()
        finally:
            app.orders[order] = status

    app.get, app.put = get, put
    return app


async def test_a_write_reaches_every_user_of_its_tenant_only(shop):
    shop.keep_caller()
    callers = [("acme", "u1"), ("acme", "u2"), ("globex", "u1")]

    async def statuses():
        seen = []
        for tenant, user in callers:
            with shop.cache.session(tenant=tenant, user=user):
                seen.append(await shop.get("7"))
        return seen

    await statuses()
    await shop.put("7", "closed")
    assert await statuses() == ["closed", "closed", "open"]


async def test_a_failed_write_invalidates(shop):
    async def fail():
        raise ValueError("half done")

    await shop.get("7")
    shop.during_write = fail
    with pytest.raises(ValueError, match="half done"):
        await shop.put("7", "closed")
    assert await shop.get("7") == "closed"
    await shop.get("7")
    assert shop.last.outcome == "hit"


async def test_a_read_that_raced_a_write_is_neither_stored_nor_joined(shop):
    gate = shop.gate()
    shop.during_read = gate.pause
    slow = shop.start(shop.get("7"))
    await gate.reached()
    await shop.put("7", "closed")
    assert await shop.start(shop.get("7")) == "closed"
    gate.open()
    assert await slow == "open"
    assert shop.last.not_stored == "raced_write"
    assert await shop.get("7") == "closed"


async def test_reads_pass_through_until_the_last_writer_is_done(shop):
    await shop.get("8")
    gate = shop.gate()
    shop.during_write = gate.pause
    slow = shop.start(shop.put("7", "closed"))
    await gate.reached()
    await shop.put("7", "packed")
    assert await shop.get("7") == "packed"
    assert (shop.last.outcome, shop.last.reason) == ("bypass", "write_in_progress")
    await shop.get("8")
    assert shop.last.outcome == "hit"
    gate.open()
    await slow
    assert await shop.get("7") == "closed"


async def test_a_write_may_call_cached_reads(shop):
    @shop.write(writes=["orders/{order}"])
    async def close(order):
        before = await shop.get(order)
        shop.orders[order] = "closed"
        return before, await shop.get(order)

    await shop.get("7")
    assert await close("7") == ("open", "closed")
    assert await shop.get("7") == "closed"


class ReadTimeout(Exception):
    pass


@pytest.mark.parametrize("error", [TimeoutError, ReadTimeout, asyncio.CancelledError])
@pytest.mark.parametrize("wrapped", [False, True])
async def test_an_abandoned_write_keeps_its_lease_for_the_grace_period(app, error, wrapped):
    app.cache.declare("get", ttl=600)

    @app.write()
    async def put():
        if wrapped:
            raise RuntimeError from error()
        raise error

    with pytest.raises((error, RuntimeError)):
        await put()
    await app.call("get", {}, "before the late commit")
    assert await app.call("get", {}, "after it") == "after it"
    app.clock.now += 31
    await app.call("get", {}, "settled")
    assert await app.call("get", {}, "unused") == "settled"


async def test_repeated_cancellation_cannot_interrupt_the_release(any_store):
    with Cache(any_store, tenant="t", user="u", grace=0, store_timeout=10) as cache:
        cache.declare("get", ttl=60)
        started = asyncio.Event()

        async def hang():
            started.set()
            await asyncio.sleep(60)

        await cache.acall("get", {}, lambda: "old")
        write = asyncio.create_task(cache.acall("put", {}, hang))
        await started.wait()
        while write.cancel():
            await asyncio.sleep(0)
        assert await cache.acall("get", {}, lambda: "new") == "new"
        assert await cache.acall("get", {}, lambda: "unused") == "new"


async def test_a_plain_function_that_returns_a_coroutine_is_a_write_until_that_ends():
    cache, state = Cache(tenant="t", user="u"), ["old"]
    cache.declare("get", ttl=60)

    async def change():
        state[0] = "new"

    pending = cache.call("put", {}, change)
    assert cache.call("get", {}, lambda: state[0]) == "old"
    await pending
    assert cache.call("get", {}, lambda: state[0]) == "new"


async def test_invalidate_from_outside_a_session(shop):
    shop.keep_caller()
    await shop.get("7")
    shop.orders["7"] = "closed"
    with shop.cache.session(tenant="globex"):
        await shop.invalidate("orders/7")
    assert await shop.get("7") == "open"
    with shop.cache.session(tenant="globex"):
        await shop.invalidate("Orders/7", tenant="acme")
    assert await shop.get("7") == "closed"


async def test_refresh_runs_the_tool_and_replaces_the_entry(shop):
    await shop.get("7")
    shop.orders["7"] = "shipped"
    with shop.cache.refresh():
        assert await shop.get("7") == "shipped"
    assert await shop.get("7") == "shipped"
    assert shop.last.outcome == "hit"


async def test_a_public_write_reaches_every_tenant(stored_app):
    stored_app.keep_caller()
    app = stored_app
    app.cache.declare("rate", ttl=60, scope="public", reads=["public:rates/{pair}"])
    app.cache.declare("quote", ttl=60, reads=["public:rates", "prices"])
    for tool in ("rate", "quote"):
        await app.call(tool, {"pair": "eur"}, 1)
        assert await app.call(tool, {"pair": "eur"}, 2) == 1
    with app.cache.session(tenant="globex"):
        await app.invalidate("public:rates/EUR")
    assert [await app.call(tool, {"pair": "eur"}, 3) for tool in ("rate", "quote")] == [3, 3]


def reaches(reads, read_with, writes, write_with):
    cache = Cache(tenant="t", user="u")
    cache.declare("get", ttl=60, reads=reads)
    cache.declare("put", writes=writes)
    cache.call("get", read_with, lambda: False)
    cache.call("put", write_with, lambda: None)
    return cache.call("get", read_with, lambda: True)


class Number(enum.Enum):
    SEVEN = 7


@pytest.mark.parametrize(
    ("read", "written", "expected"),
    [
        (7, "7", True),
        (7.0, " 7 ", True),
        (Decimal("7.50"), 7.5, True),
        (Number.SEVEN, "７", True),
        ("Straße", "STRASSE", True),
        (7, 8, False),
        (0, 1, False),
        ("7/items", "7", False),
        ("x" * 100, "x" * 99 + "y", False),
        ("{id}", "8", False),
        (7, [6, 7], True),
        (7, [6, 8], False),
        ([6, 7], 7, True),
        (7, None, True),
        (7, "", True),
        (7, [], True),
        (7, [6, None], True),
        (None, 7, True),
        (7, {"id": 8}, True),
        (7, object(), True),
        (7, list(range(10, 1000)), True),
    ],
)
def test_an_argument_fills_one_segment_or_widens(read, written, expected):
    assert reaches("o/{id}/x", {"id": read}, "o/{id}/x", {"id": written}) is expected


@pytest.mark.parametrize(
    ("read", "written", "expected"),
    [
        ("/d", "/d/a", True),
        ("/d/a/b", "/d/a/", True),
        ("/d/a", "/e/../d/./a", True),
        ("C:\\d\\a", "c:/D", True),
        (PurePosixPath("/d/a"), "//d//a", True),
        ("d/a", "../elsewhere", True),
        (".", "d/a", True),
        ("/d/a", "/d/b", False),
    ],
)
def test_file_paths(read, written, expected):
    assert reaches("f/{p:path}", {"p": read}, "f/{p:path}", {"p": written}) is expected


@pytest.mark.parametrize(
    ("reads", "writes", "expected"),
    [
        (None, "anything", True),
        ("orders/7", None, True),
        ([], None, False),
        (None, [], False),
        ("orders/7", "orders/{missing}", True),
        ("orders/7", "orders/{order.id}", False),
        ("orders/no-8", "orders/no-{order.id}", True),
        ("users/u", "users/{@user}", True),
        ("users/v", "users/{@user}", False),
        ("orders", "public:orders", False),
    ],
)
def test_defaults_and_placeholders(reads, writes, expected):
    assert reaches(reads, {}, writes, {"order": {"id": 8}}) is expected


def test_an_argument_cannot_make_a_path_public():
    assert not reaches("public:rates", {}, "{name}", {"name": "public:rates"})


segments = st.lists(st.sampled_from(["a", "b", "a/b", "%2f", ":", "{", "é"]), max_size=3)


@given(segments, segments)
def test_a_write_reaches_exactly_its_ancestors_and_descendants(read, written):
    def call(path):
        template = "/".join(f"{{s{index}}}" for index in range(len(path)))
        return template, {f"s{index}": segment for index, segment in enumerate(path)}

    related = all(a == b for a, b in zip(read, written, strict=False))
    assert reaches(*call(read), *call(written)) is related


@pytest.mark.parametrize(
    ("template", "value", "path"),
    [
        ("repos/{x}/issues", "acme/api", "repos/acme/api/issues"),
        ("repos/{x}", "acme/api", "repos/acme%2Fapi"),
        ("pages/{x}", "https://example.com/a", "pages/https://example.com/a"),
        ("files/{x:path}", "./a.txt", "files/./a.txt"),
        ("files/{x:path}", "d\\a.txt", "files/d\\a.txt"),
        ("files/{x:path}", "/d/b/../a", "files//d/b/../a"),
        ("files/{x:path}", "../a", "files/../a"),
        ("carts/{@user}", None, "carts/{@user}"),
        ("orders/{x}", 7, "orders/*"),
        ("prices/{x}", Decimal("1.10"), "prices/1.10"),
        ("prices/{x}", "2.0", "prices/2"),
    ],
)
async def test_invalidate_reaches_a_path_as_its_reader_spelled_it(app, template, value, path):
    app.cache.declare("get", ttl=60, reads=[template])
    app.cache.declare("other", ttl=60, reads=["elsewhere/1"])
    await app.call("get", {"x": value}, "old")
    await app.call("other", {}, "old")
    await app.invalidate(path)
    assert await app.call("get", {"x": value}, "new") == "new"
    assert await app.call("other", {}, "new") == "old"


async def test_a_wildcard_in_a_policy_widens(app):
    app.cache.declare("get", ttl=60, reads=["orders/{x}"])
    app.cache.declare("close_all", writes=["orders/*"])
    await app.call("get", {"x": 7}, "old")
    await app.call("close_all", {})
    assert await app.call("get", {"x": 7}, "new") == "new"


@pytest.mark.parametrize("make", [Future, asyncio.Future])
async def test_a_write_that_returns_a_future_holds_its_lease_until_that_is_done(any_store, make):
    with Cache(any_store, tenant="t", user="u", store_timeout=10) as cache:
        cache.declare("get", ttl=60)
        future = cache.call("put", {}, make)
        assert cache.call("get", {}, lambda: "old") == "old"
        future.set_result(None)
        await asyncio.sleep(0)
        assert cache.call("get", {}, lambda: "new") == "new"
        assert cache.call("get", {}, pytest.fail) == "new"


def test_a_write_whose_decorator_supplies_an_argument_invalidates_widely():
    cache = Cache(tenant="t", user="u")
    cache.declare("get", ttl=60, reads=["orders/{order_id}"])

    def put(connection, order_id):
        return connection, order_id

    connected = functools.wraps(put)(lambda *args: put("db", *args))
    write = cache.write(writes=["orders/{order_id}"])(connected)
    cache.call("get", {"order_id": 7}, lambda: "old")
    assert write(7) == ("db", 7)
    assert cache.call("get", {"order_id": 7}, lambda: "new") == "new"
