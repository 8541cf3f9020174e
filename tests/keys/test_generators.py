"""A session inside a generator belongs to that generator, however it is driven."""

import asyncio
import contextlib
import contextvars
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

from semcache import Cache, ConfigError, IdentityError

cache = Cache()


def tenant():
    return cache.current_session.tenant


async def atenant():
    await asyncio.sleep(0)
    return tenant()


@contextlib.contextmanager
def logged_in(name):
    with cache.session(tenant=name):
        yield


def by_with(name):
    with cache.session(tenant=name):
        while True:
            yield tenant()


def by_context_manager(name):
    with logged_in(name):
        while True:
            yield tenant()


def by_a_helpers_exit_stack(name):
    def log_in(stack):
        stack.enter_context(cache.session(tenant=name))

    with contextlib.ExitStack() as stack:
        log_in(stack)
        while True:
            yield tenant()


class Request:
    def __init__(self, name):
        self.session = cache.session(tenant=name)

    def open(self):
        self.session.__enter__()

    def __enter__(self):
        self.open()

    def __exit__(self, *exception):
        self.session.__exit__(*exception)


def by_a_class(name):
    with Request(name):
        while True:
            yield tenant()


def by_delegation(name):
    yield from by_with(name)


def by_running_a_loop(name):
    with cache.session(tenant=name):
        while True:
            yield asyncio.run(atenant())


def by_binding(name):
    with cache.session(tenant=name), ThreadPoolExecutor(1) as pool:
        while True:
            yield pool.submit(cache.bind(tenant)).result()


STREAMS = [
    *(by_with, by_context_manager, by_a_helpers_exit_stack, by_a_class),
    *(by_delegation, by_running_a_loop, by_binding),
]


async def astream(name, ask=atenant):
    async with cache.session(tenant=name):
        while True:
            yield await ask()


@pytest.mark.parametrize("stream", STREAMS)
def test_interleaved_generators_and_their_driver(stream):
    with cache.session(tenant="driver"):
        a, b = stream("a"), stream("b")
        assert [next(a), next(b), next(a), tenant(), next(b)] == ["a", "b", "a", "driver", "b"]
        with cache.session(tenant="later"):
            assert (next(a), tenant(), asyncio.run(atenant())) == ("a", "later", "later")
        a.close()
        assert (next(b), tenant()) == ("b", "driver")
        b.close()
    assert tenant() is None


@pytest.mark.parametrize("stream", STREAMS)
def test_each_step_in_a_fresh_context_and_thread(stream):
    def step(generator):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.Context().run, next, generator).result()

    with contextlib.closing(stream("a")) as a, contextlib.closing(stream("b")) as b:
        assert [step(a), step(b), step(a), step(b)] == ["a", "b", "a", "b"]


def test_an_inner_session_in_a_generator_still_replaces_the_outer():
    def helper():
        with cache.session(tenant="inner"):
            return tenant()

    def stream():
        with cache.session(tenant="outer"):
            yield helper()
            with cache.session(tenant="second"):
                yield tenant()
            yield tenant()

    assert list(stream()) == ["inner", "second", "outer"]


async def in_a_task():
    return await asyncio.create_task(atenant())


async def in_a_tasks_thread():
    return await asyncio.create_task(asyncio.to_thread(tenant))


async def in_a_task_with_its_context():
    return await asyncio.create_task(atenant(), context=contextvars.copy_context())


@pytest.mark.parametrize("ask", [atenant, in_a_task, in_a_tasks_thread, in_a_task_with_its_context])
async def test_async_generators_and_the_tasks_that_they_start(ask):
    with cache.session(tenant="driver"):
        a, b = astream("a", ask), astream("b", ask)
        assert [await anext(each) for each in (a, b, a, b)] == ["a", "b", "a", "b"]
        assert (tenant(), await in_a_task()) == ("driver", "driver")
        assert await asyncio.wait_for(asyncio.ensure_future(anext(a)), 20) == "a"
        await asyncio.create_task(a.aclose())
        await asyncio.create_task(b.aclose())
        assert (tenant(), await asyncio.to_thread(tenant)) == ("driver", "driver")


async def test_a_background_task_keeps_its_generators_session_while_another_runs():
    go = asyncio.Event()

    async def later():
        await go.wait()
        return tenant()

    async def start():
        return asyncio.create_task(later())

    async def let_it_run():
        go.set()
        return await task

    a, b = astream("a", start), astream("b", let_it_run)
    task = await anext(a)
    assert await anext(b) == "a"
    await a.aclose(), await b.aclose()


async def test_a_thread_is_the_generators_only_if_no_one_else_can_have_started_it():
    a, b = (astream(name, lambda: asyncio.to_thread(tenant)) for name in "ab")
    assert await anext(a) == "a"
    with pytest.raises(IdentityError, match=r"cache\.bind"):
        await asyncio.to_thread(tenant)
    with pytest.raises(IdentityError, match="can't tell who is calling"):
        await anext(b)
    assert await asyncio.to_thread(cache.bind(tenant)) is None
    await a.aclose()
    assert await asyncio.to_thread(tenant) is None


async def test_a_block_that_is_left_from_another_task_never_applies_again():
    session = cache.session(tenant="a")
    await session.__aenter__()
    await asyncio.create_task(session.__aexit__(None, None, None))
    assert tenant() is None


async def test_a_task_may_outlive_the_block_that_started_it():
    with cache.session(tenant="a"):
        task = asyncio.create_task(atenant())
    assert await task == "a"


@pytest.fixture
def from_a_fixture():
    with logged_in("fixture"):
        yield


@pytest.fixture
async def from_an_async_fixture():
    async with cache.session(tenant="fixture"):
        yield


def test_a_fixture_lends_its_session(from_a_fixture):
    assert tenant() == "fixture"


async def test_an_async_fixture_lends_its_session(from_an_async_fixture):
    assert await in_a_task() == "fixture"


def test_streaming_responses_and_dependencies():
    app = FastAPI()

    async def caller(name: str):
        async with cache.session(tenant=name):
            yield

    @app.get("/sync/{name}")
    def plain(name: str):
        stream = by_with(name)
        return StreamingResponse(next(stream) for _ in range(3))

    @app.get("/async/{name}")
    async def awaited(name: str):
        async def three():
            async with contextlib.aclosing(astream(name, in_a_task)) as stream:
                for _ in range(3):
                    yield await anext(stream)

        return StreamingResponse(three())

    @app.get("/dependency/{name}")
    def depending(_: Annotated[None, Depends(caller)]):
        return StreamingResponse(iter([tenant()] * 3))

    with TestClient(app) as client, ThreadPoolExecutor(4) as pool:
        paths = [f"/{way}/{name}" for way in ("sync", "async", "dependency") for name in "abcd"]
        assert [reply.text for reply in pool.map(client.get, paths)] == [p[-1] * 3 for p in paths]


def test_a_sync_dependency_cannot_reach_its_request_and_says_so():
    app = FastAPI()

    def unit_of_work():
        with cache.session(tenant="a"), cache.transaction():
            yield

    app.get("/", dependencies=[Depends(unit_of_work)])(lambda: None)
    with pytest.raises(ConfigError, match="async def"), pytest.warns(match="async def"):
        TestClient(app).get("/")


def test_refresh_and_transactions_stay_in_their_generator_too():
    events = []
    cache = Cache(tenant="t", user="u", on_event=events.append)
    cache.declare("get", ttl=60)

    def stream():
        with cache.refresh(), cache.transaction():
            yield
            yield cache.call("get", {"n": 2}, int)

    running = stream()
    next(running)
    cache.call("get", {"n": 1}, int), cache.call("get", {"n": 1}, int)
    contextvars.Context().run(list, running)
    assert [(event.reason, event.not_stored) for event in events] == [
        ("not_found", None),
        ("same_arguments", None),
        ("refresh", "in_transaction"),
    ]
