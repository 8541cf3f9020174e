"""Writes that outlive their call, are interrupted, or are abandoned."""

import asyncio
import contextlib
import gc
import inspect
import io
import sqlite3
import sys
from unittest.mock import MagicMock

import pytest

from semcache import Cache
from semcache.stores.renewal import Renewer


@pytest.fixture
def cache(any_store):
    events = []
    with Cache(
        any_store, tenant="t", user="u", grace=0, store_timeout=10, on_event=events.append
    ) as cache:
        cache.declare("get", ttl=60)

        def writing():
            cache.call("get", {}, int)
            return events[-1].reason == "write_in_progress"

        cache.writing = writing
        yield cache


def lines():
    sent = yield "first"
    yield sent
    return "done"


async def alines():
    yield "first"
    yield "second"


def throw(stream):
    with pytest.raises(KeyError):
        stream.throw(KeyError())


@pytest.mark.parametrize("end", [list, throw, lambda stream: stream.close(), lambda stream: None])
@pytest.mark.parametrize("begun", [False, True])
def test_a_generator_runs_until_it_ends_or_is_dropped(cache, end, begun):
    stream = cache.call("deploy", {}, lines)
    assert inspect.isgenerator(stream)
    if begun:
        assert [next(stream), stream.send("echo")] == ["first", "echo"]
    assert cache.writing()
    end(stream)
    del stream
    gc.collect(0)
    assert not cache.writing()


@pytest.mark.parametrize("early", [False, True])
async def test_an_async_generator(cache, early):
    stream = await cache.acall("deploy", {}, alines)
    async for _ in stream:
        assert cache.writing()
        if early:
            await stream.aclose()
    assert not cache.writing()


async def test_a_context_manager(cache):
    with cache.call("deploy", {}, contextlib.contextmanager(lambda: (yield 1))) as value:
        assert (value, cache.writing()) == (1, True)
    assert not cache.writing()

    @contextlib.asynccontextmanager
    async def opened():
        yield 2

    async with await cache.acall("deploy", {}, opened) as value:
        assert (value, cache.writing()) == (2, True)
    assert not cache.writing()


def test_a_clients_own_stream_class(cache):
    class EventStream:
        def __iter__(self):
            yield "first"

    assert [cache.writing() for _ in cache.call("deploy", {}, EventStream)] == [True]
    assert not cache.writing()


def test_a_collection_or_a_file_is_no_stream(cache):
    for result in (MagicMock(), io.BytesIO()):
        assert cache.call("deploy", {}, lambda result=result: result) is result


def test_a_cursor_is_no_stream(cache):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        cursor = cache.call("deploy", {}, lambda: connection.execute("select 1"))
        assert (type(cursor), cache.writing()) == (sqlite3.Cursor, False)


async def test_a_stream_that_is_left_early_gets_the_grace_period(app):
    app.cache.declare("get", ttl=60)
    stream = await app.call("deploy", {}, lines())
    next(stream), stream.close()
    await app.call("get", {})
    assert app.last.reason == "write_in_progress"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_interrupt_anywhere_leaves_no_lease_and_no_flight():
    events, errors = [], []
    cache = Cache(tenant="t", user="u", grace=0, on_event=events.append, flight_timeout=600)
    cache.declare("get", ttl=60)
    for point in range(10_000):
        left = point

        def interrupt(frame, event, argument):
            nonlocal left
            left -= event in ("call", "c_return")
            if left < 0:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            cache.call("put", {}, int)
        except KeyboardInterrupt as error:
            errors.append(error)  # as a shell keeps the last one, with all of its frames
        finally:
            sys.setprofile(None)
        cache.call("get", {}, int)
        assert events[-1].reason != "write_in_progress", point
        if left >= 0:
            break
    assert len(errors) > 50
    errors.clear()
    gc.collect()


def test_a_renewal_ends_with_its_holder():
    renewer = Renewer(600)
    renewal = renewer.renewing(print, print)
    renewal.start()
    assert renewer._held
    del renewal
    assert not renewer._held


@pytest.mark.parametrize("tool", ["get", "put"])
def test_an_abandoned_call_can_be_collected_under_any_of_our_locks(tool):
    hooked = []
    cache = Cache(tenant="t", user="u", on_event=hooked.append)
    cache.declare("get", ttl=60)

    async def abandon():
        call = cache.acall(tool, {}, lambda: asyncio.sleep(0))
        call.send(None)
        with cache.ledger._lock, cache._reporter.writes._lock, cache._runtime.stray_steps._lock:
            call.close()

    asyncio.run(abandon())
    assert (cache.ledger.total.calls, hooked) == (1, [])
