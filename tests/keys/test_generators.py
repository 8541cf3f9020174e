"""A session inside a generator belongs to that generator, however it is driven."""

import asyncio
import contextlib
import contextvars
import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from sqlalchemy.util import greenlet_spawn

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
        assert [next(a), next(b), next(a), next(b)] == ["a", "b", "a", "b"]
        with pytest.raises(IdentityError, match=r"cache\.stream.*lend=True"):
            tenant()  # the driver, or code that a generator has set up
        with cache.session(tenant="later"):
            assert (tenant(), asyncio.run(atenant())) == ("later", "later")
            if stream is not by_running_a_loop:  # whose copy of this context may be anyone's
                assert next(a) == "a"
        a.close()
        assert next(b) == "b"
        b.close()
        assert tenant() == "driver"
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
        with pytest.raises(IdentityError):
            await in_a_task()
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


@pytest.mark.parametrize("drive", [anext, lambda stream: asyncio.ensure_future(anext(stream))])
@pytest.mark.parametrize("way", [asyncio.to_thread, greenlet_spawn])
async def test_a_generators_thread_or_greenlet_is_never_the_outer_callers(way, drive):
    async def ask_twice():
        with cache.session(tenant="a"):
            yield
            yield await way(tenant)

    with cache.session(tenant="driver"):
        await drive(stream := ask_twice())
        with pytest.raises(IdentityError, match="can't tell who is calling"):
            await drive(stream)
        await drive(confined := cache.stream(ask_twice()))
        assert (await drive(confined), tenant()) == ("a", "driver")
        await confined.aclose()


def in_a_threads_loop(function):
    async def call():
        return function()

    return asyncio.to_thread(asyncio.run, call())


@pytest.mark.parametrize("begin", [anext, lambda stream: asyncio.ensure_future(anext(stream))])
@pytest.mark.parametrize("way", [asyncio.to_thread, greenlet_spawn, in_a_threads_loop])
async def test_nor_is_it_a_later_callers(way, begin):
    async def stream():
        with cache.session(tenant="a"):
            yield
            yield await way(tenant)

    await begin(running := stream())
    assert await way(tenant) is None
    with cache.session(tenant="later"), pytest.raises(IdentityError):
        await anext(running)


@pytest.mark.parametrize("child_is_older", [False, True])
@pytest.mark.parametrize("way", [asyncio.to_thread, greenlet_spawn, in_a_threads_loop])
async def test_nor_is_it_the_callers_whose_child_task_advances_it(way, child_is_older):
    begun = asyncio.Event()

    async def stream():
        with cache.session(tenant="a"):
            yield
            yield await way(tenant)

    async def advance():
        await begun.wait()
        return await anext(running)

    def start_child():
        with cache.session(tenant="other"):
            return asyncio.create_task(advance())

    running = stream()
    child = start_child() if child_is_older else None
    await asyncio.ensure_future(anext(running))
    child = child or start_child()
    begun.set()
    with pytest.raises(IdentityError, match="can't tell who is calling"):
        await child


def test_following_tasks_keeps_no_abandoned_one_alive():
    async def abandoned():
        next(stream := by_with("a"))
        stream.close()
        await asyncio.Future()

    loop = asyncio.new_event_loop()
    task = weakref.ref(loop.create_task(abandoned()))
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    gc.collect()
    assert task() is None


def test_nor_is_the_thread_of_a_generator_that_began_in_another_context():
    def stream():
        with cache.session(tenant="a"), ThreadPoolExecutor(1) as pool:
            yield
            yield pool.submit(contextvars.copy_context().run, tenant).result()

    contextvars.Context().run(next, running := stream())
    with cache.session(tenant="later"), pytest.raises(IdentityError):
        next(running)


@pytest.mark.parametrize("way", [asyncio.to_thread, greenlet_spawn])
async def test_a_generator_with_a_task_for_each_step_casts_no_doubt_on_others(way):
    waiting, done = asyncio.Event(), asyncio.Event()

    async def stream():
        with cache.session(tenant="a"):
            yield
            waiting.set()
            yield await done.wait()

    await asyncio.ensure_future(anext(running := stream()))
    step = asyncio.ensure_future(anext(running))
    await waiting.wait()
    with cache.session(tenant="b"):
        assert await way(tenant) == "b"
    done.set()
    await step, await running.aclose()


@pytest.mark.parametrize("way", [asyncio.to_thread, greenlet_spawn])
async def test_another_requests_generator_casts_no_doubt_on_a_thread_or_greenlet(way):
    waiting, done = asyncio.Event(), asyncio.Event()

    def in_own_session():
        with cache.session(tenant="inner"):
            return tenant()

    async def stream():
        with cache.session(tenant="a"):
            waiting.set()
            await done.wait()
            yield await way(in_own_session), await way(cache.bind(tenant))

    other = asyncio.ensure_future(anext(running := stream()))
    await waiting.wait()
    with cache.session(tenant="b"):
        assert await way(tenant) == "b"
    done.set()
    assert await other == ("inner", "a")
    await running.aclose()


async def test_a_doubt_between_sessions_of_one_caller_bars_only_session_scope():
    cache = Cache()
    cache.declare("inbox", ttl=60), cache.declare("note", ttl=60, scope="session")

    async def stream():
        with cache.session(tenant="t", user="u"):
            yield await asyncio.to_thread(cache.call, "inbox", {}, lambda: "mail")
            yield await asyncio.to_thread(cache.call, "note", {}, str)

    with cache.session(tenant="t", user="u"):
        running = stream()
        assert await anext(running) == "mail"
        with pytest.raises(IdentityError, match="no session of its own"):
            await anext(running)


def test_a_doubt_about_vary_bars_even_a_public_tool():
    def stream():
        with cache.session(vary="fr"):
            yield

    with contextlib.closing(stream()) as running, pytest.raises(IdentityError):
        next(running), tenant()


async def test_a_context_that_a_generator_is_given_keeps_its_own_session():
    with cache.session(tenant="queued"):
        given = contextvars.copy_context()

    async def dispatcher():
        with cache.session(tenant="operator"):
            yield await asyncio.create_task(atenant(), context=given)
            yield given.run(tenant)

    running = dispatcher()
    assert await anext(running) == "queued"
    with pytest.raises(IdentityError):
        await anext(running)
    assert given.run(tenant) == "queued"


def test_tasks_of_a_loop_that_a_generator_runs():
    async def inner_stream():
        async with contextlib.aclosing(astream("inner", in_a_task)) as stream:
            return await anext(stream), await atenant()

    def stream(loop, earlier):
        with cache.session(tenant="a"):
            yield loop.run_until_complete(earlier)
            with pytest.raises(IdentityError):
                asyncio.run(inner_stream())
            yield asyncio.run(anext(astream("inner", in_a_task)))

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        assert list(stream(loop, loop.create_task(atenant()))) == [None, "inner"]


@pytest.mark.parametrize("lend", [False, True])
def test_a_dependency_that_is_advanced_by_hand_must_lend_its_session(lend):
    def login():
        with cache.session(tenant="a", lend=lend):
            yield

    with cache.session(tenant="outer"), contextlib.closing(login()) as dependency:
        next(dependency)
        with contextlib.nullcontext() if lend else pytest.raises(IdentityError, match="lend=True"):
            assert tenant() == "a"


@pytest.mark.parametrize("stream", STREAMS)
def test_a_confined_stream_leaves_its_driver_in_no_doubt(stream):
    with cache.session(tenant="driver"), ThreadPoolExecutor(1) as pool:
        a, b = cache.stream(stream("a")), cache.stream(stream("b"))
        assert [next(a), pool.submit(next, b).result(), next(b), next(a)] == ["a", "b", "b", "a"]
        if stream is not by_delegation:  # whose session is another generator's
            assert tenant() == "driver"
        a.close(), b.close()


async def test_a_confined_stream_keeps_the_session_that_it_was_made_in(mode):
    ended = []

    def stream():
        try:
            sent = yield tenant()
            try:
                yield sent
            except KeyError:
                yield "caught"
        finally:
            ended.append(tenant())

    async def async_stream():
        try:
            sent = yield await asyncio.to_thread(tenant)
            try:
                yield sent
            except KeyError:
                yield "caught"
        finally:
            ended.append(await atenant())

    async def step(method, *args):
        result = getattr(running, f"a{method}" if mode == "async" else method)(*args)
        return await result if mode == "async" else result

    with cache.session(tenant="maker"):
        running = cache.stream(async_stream() if mode == "async" else stream())
    with cache.session(tenant="reader"):
        assert [await step("send", None), await step("send", 7)] == ["maker", 7]
        assert await step("throw", KeyError()) == "caught"
        await step("close")
    assert ended == ["maker"]


async def test_an_abandoned_or_cancelled_stream_cleans_up_in_its_session():
    ended = asyncio.Queue()

    async def stream():
        try:
            yield
            await asyncio.Event().wait()
        finally:
            ended.put_nowait(await atenant())

    with cache.session(tenant="maker"):
        abandoned, cancelled = cache.stream(stream()), cache.stream(stream())
    await anext(abandoned), await anext(cancelled)
    del abandoned
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(cancelled), 0.001)
    assert [await ended.get(), await ended.get()] == ["maker", "maker"]


async def test_bind_reaches_the_body_of_a_coroutine_or_generator():
    with cache.session(tenant="a"):
        later, lazy = cache.bind(atenant), cache.bind(lambda: (tenant() for _ in "1"))
        mapped = cache.stream(itertools.starmap(tenant, [()]))
    with cache.session(tenant="b"):
        assert [await later(), *lazy(), *mapped] == ["a", "a", "a"]
    with pytest.raises(TypeError, match="give a generator"):
        cache.stream(by_with)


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


@pytest.mark.parametrize("block", [cache.session, cache.transaction])
def test_a_sync_dependency_cannot_reach_its_request_and_says_so(block):
    app = FastAPI()

    def unit_of_work():
        with block():
            yield

    app.get("/", dependencies=[Depends(unit_of_work)])(lambda: None)
    with pytest.raises((ConfigError, IdentityError), match="async def"):
        TestClient(app).get("/")


@pytest.mark.parametrize("confine", [False, True])
def test_a_driver_counts_as_inside_a_generators_transaction_unless_it_is_confined(confine, caplog):
    events = []
    cache = Cache(tenant="t", user="u", on_event=events.append)
    cache.declare("get", ttl=60)

    def stream():
        with cache.refresh(), cache.transaction():
            yield
            yield cache.call("get", {"n": 2}, int)

    running = cache.stream(stream()) if confine else stream()
    next(running)
    cache.call("get", {"n": 1}, int), cache.call("get", {"n": 1}, int)
    contextvars.Context().run(list, running)
    cache.call("get", {"n": 3}, int)
    inside, first = ("refresh", "in_transaction"), ("not_found", None)
    between = [first, ("same_arguments", None)] if confine else [inside, inside]
    assert [(event.reason, event.not_stored) for event in events] == [*between, inside, first]
    warnings = [message for message in caplog.messages if "cache.transaction()" in message]
    assert ["cache.stream(" in message for message in warnings] == [True] * (not confine)
