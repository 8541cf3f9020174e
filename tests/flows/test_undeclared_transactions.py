"""Database transactions that the cache was not told of."""

import contextlib
import contextvars
import sqlite3
import types
from functools import partial

import pytest

from semcache import Cache
from semcache.freshness import databases
from tests.harness import Harness
from tests.servers import eventually


@pytest.fixture
def app(mode, any_store):
    app = Harness(mode, any_store, store_timeout=10)
    app.cache.declare("get", ttl=600, scope="tenant", reads=["orders/{id}"])
    app.cache.declare("put", writes=["orders/{id}"])
    app.cache.declare("put_latest", writes=["orders/{@result}"])
    with app.cache:
        yield app


def request(app):
    return app.cache.session(tenant="acme", user="ann")


def elsewhere(app, row, id=1):
    """What another request gets, whose connection would read this row."""

    def read():
        with request(app):
            return app.cache.call("get", {"id": id}, lambda: row)

    return contextvars.Context().run(read)


# Sessions


@pytest.mark.parametrize("write", ["put", "put_latest"])
@pytest.mark.parametrize("fails", [True, False])
async def test_a_row_that_was_rolled_back_is_not_served(app, write, fails):
    with contextlib.suppress(RuntimeError):
        async with request(app):
            await app.call(write, {"id": 1}, 1)
            await app.call("get", {"id": 1}, "refunded")
            assert await app.call("get", {"id": 1}, "unasked") == "refunded"
            if fails:
                raise RuntimeError
    assert elsewhere(app, "open") == "open"


async def test_each_side_sees_its_own_row_until_the_commit(app):
    with request(app):
        await app.call("put", {"id": 1})
        await app.call("get", {"id": 1}, "refunded")
        assert elsewhere(app, "open") == "open"
        assert app.last.reason == "uncommitted"
        assert await app.call("get", {"id": 1}, "refunded") == "refunded"
        elsewhere(app, "open")
    assert elsewhere(app, "refunded") == "refunded"
    assert elsewhere(app, "unasked") == "refunded"


async def test_a_session_for_one_call_is_part_of_the_request_around_it(app):
    with request(app):
        with request(app):
            await app.call("put", {"id": 1})
        for row in ("refunded", "unasked"):
            with request(app):
                assert await app.call("get", {"id": 1}, row) == "refunded"
        assert elsewhere(app, "open") == "open"
    assert elsewhere(app, "refunded") == "refunded"


async def test_a_reported_change_may_be_uncommitted_too(app):
    with request(app):
        await app.invalidate("orders/1")
        elsewhere(app, "open")
    assert elsewhere(app, "refunded") == "refunded"


async def test_other_rows_and_old_writes_are_shared(app):
    with request(app):
        await app.call("put", {"id": 1})
        await app.call("get", {"id": 2}, "other")
        assert elsewhere(app, "unasked", id=2) == "other"
        app.clock.now += 301
        await app.call("get", {"id": 1}, "refunded")
        assert elsewhere(app, "unasked") == "refunded"
    assert elsewhere(app, "unasked", id=2) == "other"


async def test_with_autocommit_a_write_is_over_when_it_returns(mode):
    app = Harness(mode, autocommit=True)
    app.cache.declare("get", ttl=600)
    with request(app):
        await app.call("put", {})
        await app.call("get", {"id": 1}, "refunded")
    assert elsewhere(app, "unasked") == "refunded"


# Connections


def shop_at(path):
    db = sqlite3.connect(path)
    db.executescript("CREATE TABLE orders (status); INSERT INTO orders VALUES ('open')")
    return contextlib.closing(db)


@pytest.fixture
def db(tmp_path):
    with shop_at(tmp_path / "shop.db") as db:
        yield db


async def test_a_database_in_memory_hits_until_its_rollback(stored_app):
    app = stored_app
    with shop_at(":memory:") as db:

        @app.read()
        async def get():
            return db.execute("SELECT status FROM orders").fetchone()[0]

        @app.write()
        async def refund():
            db.execute("UPDATE orders SET status = 'refunded'")

        await refund()
        assert [await get(), await get()] == ["refunded"] * 2
        assert app.last.outcome == "hit"
        db.rollback()
        assert await get() == "open"


@pytest.mark.parametrize(("ending", "row"), [("rollback", "open"), ("commit", "refunded")])
async def test_with_no_session_the_connection_shows_its_transaction(stored_app, db, ending, row):
    app = stored_app

    @app.read(reads=["orders"])
    async def get():
        return db.execute("SELECT status FROM orders").fetchone()[0]

    @app.write(writes=["orders"])
    async def refund():
        db.execute("UPDATE orders SET status = 'refunded'")

    await refund()
    assert await get() == "refunded"
    assert app.last.reason == "write_in_progress"
    getattr(db, ending)()
    assert [await get(), await get(), await get()] == [row] * 3
    assert app.last.outcome == "hit"


def test_other_workers_cache_again_after_a_commit(redis_url, db, monkeypatch):
    monkeypatch.setattr(databases, "POLL_SECONDS", 0.01)
    options = {"tenant": "acme", "user": "ann", "lease": 600}
    with Cache(redis_url, **options) as writer, Cache(redis_url, **options) as reader:
        reader.declare("get", ttl=600)
        writer.call("put", {}, partial(db.execute, "UPDATE orders SET status = 'refunded'"))
        reader.call("get", {}, lambda: "open")
        db.commit()
        assert reader.call("get", {}, lambda: "refunded") == "refunded"
        eventually(lambda: reader.call("get", {}, lambda: "refunded") and reader.ledger.total.hits)


def test_where_a_connection_is_found(db):
    class Shop:
        def __init__(self):
            self.orders = types.SimpleNamespace(connection=db)

        def refund(self):
            pass

    module, cursor = types.ModuleType("storage"), db.cursor()
    module.connection = db
    tools = [
        Shop().refund,
        partial(print, connection=db),
        lambda: cursor,
        eval("lambda: storage.connection", {"storage": module}),
        eval("lambda: helper()", {"helper": lambda: db}),
    ]
    assert not any(map(databases.open_connections, tools))
    db.execute("DELETE FROM orders")
    assert list(map(databases.open_connections, tools)) == [[db]] * len(tools)
    assert databases.open_connections(lambda: None) == []
