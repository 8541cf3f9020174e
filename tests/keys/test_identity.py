"""`identity=` takes the caller from a call's arguments."""

import asyncio
import functools
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache import Cache, ConfigError, IdentityError
from tests.harness import Harness

ANN, BOB = {"tenant": "acme", "user": "ann"}, {"tenant": "globex", "user": "bob"}
BY_CONTEXT = {"identity": lambda arguments: arguments["context"], "ignore": ["context"]}


async def test_reads_writes_and_workflows_need_no_session(mode, any_store):
    app = Harness(mode, any_store, store_timeout=10)
    orders = {"acme": "open", "globex": "new"}

    @app.read(reads=["orders"])
    async def step():
        return orders[app.cache.current_session.tenant]

    @app.read(reads=["orders"], **BY_CONTEXT)
    async def get(context):
        return orders[context["tenant"]]

    @app.workflow(**BY_CONTEXT)
    async def report(context):
        return await step()

    @app.write(writes=["orders"], **BY_CONTEXT)
    async def cancel(context):
        orders[context["tenant"]] = "cancelled"

    async def everything():
        return [await tool(who) for who in (ANN, BOB) for tool in (get, report)]

    with app.cache:
        assert await everything() == await everything() == ["open", "open", "new", "new"]
        assert len(app.runs) == 6
        await cancel(context=ANN)
        assert await everything() == ["cancelled", "cancelled", "new", "new"]
        assert app.runs[6:] == ["cancel", "get", "report", "step"]


def test_wrap_in_any_thread_and_inside_another_session():
    cache = Cache()
    cache.declare("inbox", ttl=60)
    inbox = cache.wrap(lambda context: context["user"], name="inbox", **BY_CONTEXT)
    with ThreadPoolExecutor(4) as pool, cache.session(tenant="other", user="eve"):
        assert list(pool.map(inbox, [ANN, BOB] * 10)) == ["ann", "bob"] * 10
        assert (inbox(ANN), cache.current_session.user) == ("ann", "eve")
    assert list(inspect.signature(inbox).parameters) == ["context"]


async def test_a_plain_decorator_over_an_async_tool():
    cache = Cache()

    def logged(function):
        return functools.wraps(function)(lambda *args: function(*args))

    @cache.read(ttl=60, **BY_CONTEXT)
    @logged
    async def whoami(context):
        await asyncio.sleep(0)
        return cache.current_session.user

    for _ in range(2):
        assert await asyncio.gather(whoami(ANN), whoami(BOB)) == ["ann", "bob"]


def test_a_writes_stream_runs_as_its_caller():
    cache = Cache()

    @cache.write(**BY_CONTEXT)
    def send(context):
        return (cache.current_session.user for _ in range(2))

    with cache.session(**BOB):
        assert list(send(ANN)) == ["ann", "ann"]


@pytest.mark.parametrize("who", [{}, None, "ann", {"org": "acme"}])
async def test_a_bad_answer_is_never_the_default_caller(app, who):
    @app.read(**BY_CONTEXT)
    async def inbox(context):
        return "mail"

    with pytest.raises(IdentityError):
        await inbox(who)
    assert app.runs == []


def test_identity_must_be_a_plain_function():
    async def later(arguments):
        return ANN

    with pytest.raises(ConfigError, match="identity must be a function"):
        Cache().wrap(len, identity=ANN)
    with pytest.raises(IdentityError, match="plain function"):
        Cache().wrap(lambda: None, identity=later)()


async def test_session_scope_needs_an_id_and_says_so_once(app, caplog):
    @app.read(scope="session", **BY_CONTEXT)
    async def note(context):
        return "note"

    for who in (ANN, ANN, {**ANN, "id": "chat"}, {**ANN, "id": "chat"}):
        await note(who)
    assert len(app.runs) == 3
    assert ['"id"' in message for message in caplog.messages] == [True]
