"""Writes count as running until the transaction that they are in has ended."""

import asyncio
import contextlib
import contextvars

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from semcache import Cache


@pytest.fixture
def shop(stored_app):
    app = stored_app
    app.cache.declare("get", ttl=600, reads=["rows/{id}"])
    app.cache.declare("put", writes=["rows/{id}"])
    app.cache.declare("touch", writes=["rows/{@result}"])

    @contextlib.asynccontextmanager
    async def transaction():
        if app.io.is_async:
            async with app.cache.transaction():
                yield
        else:
            with app.cache.transaction():
                yield

    def outside(number, result):
        return asyncio.create_task(
            app.call("get", {"id": number}, result), context=contextvars.Context()
        )

    app.transaction, app.outside = transaction, outside
    return app


@pytest.mark.parametrize("how", ["put", "touch", "invalidate"])
@pytest.mark.parametrize("error", [None, KeyError])
async def test_until_the_outermost_block_ends_however_it_ends(shop, how, error):
    with contextlib.suppress(KeyError):
        async with shop.transaction():
            async with shop.transaction():
                await (
                    shop.invalidate("rows/1")
                    if how == "invalidate"
                    else shop.call(how, {"id": 1}, 1)
                )
            await shop.outside(1, "old")
            assert shop.last.reason == "write_in_progress"
            if error:
                raise error
    assert [await shop.outside(1, "new"), await shop.outside(1, "later")] == ["new", "new"]


async def test_a_commit_that_timed_out_gets_the_grace_period(shop):
    with contextlib.suppress(TimeoutError):
        async with shop.transaction():
            await shop.call("put", {"id": 1})
            raise TimeoutError
    await shop.outside(1, "old")
    assert shop.last.reason == "write_in_progress"


async def test_reads_inside_hit_but_store_nothing(shop):
    await shop.outside(2, "shared")
    async with shop.transaction():
        await shop.call("put", {"id": 1})
        assert await shop.call("get", {"id": 2}, "own") == "shared"
        await shop.call("get", {"id": 3}, "from a snapshot")
        assert shop.last.not_stored == "in_transaction"
    assert await shop.outside(3, "current") == "current"


async def test_a_task_that_outlives_it_is_outside(shop):
    async def late():
        await shop.call("put", {"id": 1})
        return [await shop.call("get", {"id": 1}, n) for n in (1, 2)]

    go = asyncio.Event()

    async def wait():
        await go.wait()
        return await late()

    async with shop.transaction():
        task = asyncio.create_task(wait())
    go.set()
    assert await task == [1, 1]


@pytest.mark.parametrize(("end", "status"), [("commit", "cancelled"), ("rollback", "open")])
def test_around_a_sqlalchemy_session(tmp_path, end, status):
    engine, cache = create_engine(f"sqlite:///{tmp_path}/shop.db"), Cache(tenant="t", user="u")
    with engine.begin() as connection:
        connection.execute(text("create table orders as select 'open' as status"))

    @cache.read(ttl=60, reads=["orders"], ignore=["session"])
    def look(session):
        return session.scalar(text("select status from orders"))

    @cache.write(writes=["orders"])
    def cancel(session):
        session.execute(text("update orders set status = 'cancelled'"))

    def another_request():
        with Session(engine) as session:
            return contextvars.Context().run(look, session)

    with cache.transaction(), Session(engine) as session:
        cancel(session)
        assert (look(session), another_request()) == ("cancelled", "open")
        getattr(session, end)()
    assert [another_request(), another_request(), cache.ledger.total.hits] == [status, status, 1]
    engine.dispose()
