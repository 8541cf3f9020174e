"""Functions share entries if they do the same, and only then."""

import asyncio
import functools
import gc
import re
import sqlite3
import sys
import threading
import time
import types
import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import PurePath

import httpx
import pytest

from semcache import Cache, Semantic


def loaded(source, name="app", **held):
    module = types.ModuleType(name)
    vars(module).update(held)
    exec(source, vars(module))
    return module.search


def over(value):
    return lambda q: f"{q} in {value}"


def search_in(collection, q):
    return f"{q} in {collection}"


@dataclass
class Settings:
    collection: str
    connection: object = None


class Searcher:
    def __init__(self, collection):
        self.collection = collection

    def __call__(self, q):
        return self.collection


def logged(function):
    @functools.wraps(function)
    def inner(*args, **kwargs):
        return function(*args, **kwargs)

    return inner


def normalising(name):
    def search(q):
        nonlocal name
        name = name.lower()
        return name

    return search


def database(name):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table about as select ? as name", [name])
    return connection


def over_connection(connection):
    return lambda q: connection.execute("select name from about").fetchone()


def of_a_client(name):
    return loaded("def search(q): return client(q)", name, client=Searcher(name))


DIFFERENT = {
    "body": lambda name: loaded(f"def search(q): return {name!r}"),
    "nested body": lambda name: loaded(f"def search(q): return [{name!r} for _ in q]"),
    "constant": lambda name: loaded(f"def search(q): return NAME\nNAME = {name!r}"),
    "helper": lambda name: loaded(f"def ask(): return {name!r}\ndef search(q): return ask()"),
    "a helper's constant": lambda name: loaded(
        f"def a(): return NAME\ndef b(): return a()\ndef search(q): return b()\nNAME = {name!r}"
    ),
    "a helper's default": lambda name: loaded(
        f"def a(x={name!r}): return x\nsearch = lambda q: a()"
    ),
    "text that it assigns": normalising,
    "module's client": of_a_client,
    "text": over,
    "list": lambda name: over([name]),
    "dict": lambda name: over({"collection": name}),
    "settings": lambda name: over(Settings(name, print)),
    "function": lambda name: (lambda inner: lambda q: inner(q))(over(name)),
    "long text": lambda name: over("." * 2**20 + name),
    "namespace": lambda name: over(types.SimpleNamespace(name=name)),
    "pattern": lambda name: over(re.compile(name)),
    "built-in method": lambda name: (lambda fill: lambda q: fill(q))(f"{name} {{}}".format),
    "long list": lambda name: (lambda items: lambda q: items[-1])([print] * 11_000 + [name]),
    "partial": lambda name: functools.partial(search_in, name),
    "instance": Searcher,
    "bound method": lambda name: Searcher(name).__call__,
    "client": lambda name: (lambda client: lambda q: client(q))(Searcher(name)),
    "client in a dict": lambda name: (lambda held: lambda q: held["a"](q))({"a": Searcher(name)}),
    "module's dict": lambda name: loaded("def search(q): return D['a']", D={"a": name}),
    "class attribute": lambda name: loaded(f"class C: A = {name!r}\ndef search(q): return C.A"),
    "connection": lambda name: over_connection(database(name)),
    "order of a dict": lambda name: over(dict.fromkeys(sorted("ab", reverse=name == "hr"))),
    "under a decorator": lambda name: logged(over(name)),
}


@pytest.mark.parametrize("make", DIFFERENT.values(), ids=DIFFERENT)
def test_namesakes_each_hit_their_own(make, any_store):
    with Cache(any_store, tenant="t", user="u", store_timeout=10) as cache:
        cache.declare("search", ttl=60)
        functions = [make("hr"), make("legal")]
        tools = [cache.wrap(function, name="search") for function in functions]
        assert [tool("q") for tool in tools * 2] == [function("q") for function in functions * 2]
        assert cache.ledger.total.hits == 2


def test_a_variable_that_is_assigned_below_the_function():
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60)

    def make(name):
        tool = cache.wrap(lambda: url, name="search")
        url = name
        return tool

    assert [make("hr")(), make("legal")()] == ["hr", "legal"]


def test_namesakes_each_have_their_own_neighbours():
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60, semantic=Semantic("q"))
    tools = [cache.wrap(over(name), name="search") for name in ("hr", "legal")]
    first = [tool("how do I ask for leave") for tool in tools]
    assert [tool("How do I ask for leave?") for tool in tools] == first
    assert len(set(first)) == 2


async def test_async_namesakes_share_no_flight():
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60)

    def make(name):
        async def search():
            await asyncio.sleep(0.01)
            return name

        return cache.wrap(search)

    assert await asyncio.gather(make("hr")(), make("legal")()) == ["hr", "legal"]


@pytest.mark.parametrize(("policy", "expected"), [({}, 3), ({"version": 1}, 1)])
def test_a_connection_for_each_request_needs_a_version(policy, expected, caplog):
    cache, runs, count = Cache(tenant="t", user="u"), [], 0
    cache.declare("search", ttl=60, **policy)

    def request(connection):
        def search(q):
            nonlocal count
            count += 1
            runs.append(q)
            return connection.execute("select 1").fetchone()

        return cache.wrap(search)("q")

    assert [request(sqlite3.connect(":memory:")) for _ in range(3)] == [(1,)] * 3
    assert len(runs) == expected
    assert len(caplog.records) == (not policy)
    assert policy or re.search(r'its connection is another object.*version="1"', caplog.text)


def test_one_object_that_is_wrapped_again_and_again_hits(caplog):
    cache, connection, client = Cache(tenant="t", user="u"), database("hr"), Searcher("hr")
    cache.declare("search", ttl=60)
    for number in range(3):
        client.calls = number
        for function in over_connection(connection), client.__call__, over(Settings("a", client)):
            cache.wrap(function, name="search")("q")
    assert (cache.ledger.total.hits, caplog.text) == (6, "")


def test_two_equal_clients_share_nothing():
    cache, first, second = Cache(tenant="t", user="u"), Searcher("hr"), Searcher("hr")
    cache.declare("search", ttl=60)
    tools = [cache.wrap(client.__call__, name="search") for client in (first, second)]
    assert [tool("a") for tool in tools] == ["hr", "hr"]
    first.collection = "legal"
    assert [tool("b") for tool in tools] == ["legal", "hr"]


def test_copies_of_plain_data_share_only_while_they_are_equal():
    cache, tables = Cache(tenant="t", user="u"), [{"1": "open"}, {"1": "open"}]
    cache.declare("search", ttl=60)
    tools = [cache.wrap(over(table), name="search") for table in tables]
    assert tools[0]("a") == tools[1]("a")
    assert cache.ledger.total.hits == 1
    tables[0]["1"] = "closed"
    assert [tool("b") for tool in tools * 2] == [f"b in {table}" for table in tables * 2]
    assert cache.ledger.total.hits == 3


def test_a_value_that_is_new_for_each_request_is_named_in_one_warning(caplog):
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60)
    for number in range(6):
        cache.wrap(over(number), name="search")("q")
    (record,) = caplog.records
    assert "Cache(ignore_settings=['value'])" in record.message
    cache = Cache(tenant="t", user="u", ignore_settings=["value"])
    cache.declare("search", ttl=60)
    assert {cache.wrap(over(n), name="search")("q") for n in range(3)} == {"q in 0"}


@pytest.mark.parametrize("kind", ["text", "object", "thread-local"])
async def test_what_a_thread_or_task_holds_is_part_of_the_call(kind, mode):
    cache, variable, local = Cache(tenant="t", user="u"), ContextVar("account"), threading.local()
    read = {
        "text": variable.get,
        "object": lambda: variable.get().collection,
        "thread-local": lambda: local.account,
    }[kind]

    async def abalance():
        return read()

    tool = cache.read(ttl=60, name="balance")(abalance if mode == "async" else lambda: read())
    for account in "abab":
        variable.set(Settings(account, connection=object()) if kind == "object" else account)
        local.account, local.began = account, time.time()
        assert (await tool() if mode == "async" else tool()) == account
    assert cache.ledger.total.hits == 2


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda n: ["reader", f"role {n}"], str),
        (lambda n: frozenset({n}), str),
        (lambda n: {"X-Account": str(n)}, str),
        (lambda n: n / 2, str),
        (lambda n: PurePath(f"home/{n}"), str),
        (
            lambda n: types.SimpleNamespace(org=types.SimpleNamespace(id=n), began=time.time()),
            lambda user: user.org.id,
        ),
    ],
)
def test_any_plain_value_in_a_context_variable_is_part_of_the_call(make, read):
    cache, variable = Cache(tenant="t", user="u"), ContextVar("account")
    tool = cache.read(ttl=60, name="balance")(lambda: read(variable.get()))
    for n in (1, 2, 1, 2):
        variable.set(make(n))
        assert tool() == read(variable.get())
    assert cache.ledger.total.hits == 2


def test_two_clients_in_a_context_variable_share_nothing():
    cache, variable = Cache(tenant="t", user="u"), ContextVar("client")
    tool = cache.read(ttl=60, name="host")(lambda: variable.get().get("/").text)
    echo = httpx.MockTransport(lambda request: httpx.Response(200, text=request.url.host))
    clients = {host: httpx.Client(base_url=f"http://{host}", transport=echo) for host in "ab"}
    for host in "abab":
        variable.set(clients[host])
        assert tool() == host
    assert cache.ledger.total.hits == 2


def test_a_workflow_or_plan_has_the_context_of_its_steps():
    cache, variable = Cache(tenant="t", user="u"), ContextVar("account")
    balance = cache.read(ttl=60, name="balance")(lambda: variable.get())
    summary = cache.workflow(name="summary")(lambda: balance())
    for account in "abab":
        variable.set(account)
        assert [summary()] == cache.plan([("balance", {})], lambda *_: variable.get()) == [account]
    assert cache.ledger.total.workflow_hits == 2


def test_a_list_that_each_request_fills_is_named(caplog):
    def request():
        notes = []
        return cache.wrap(lambda: notes.append("ran"), name="search")()

    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60)
    request(), request(), request()
    assert caplog.text.count("ignore_settings=['notes']") == len(caplog.records) == 1


def test_a_module_that_cannot_be_inspected_fails_no_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "odd_module", 7)
    cache = Cache(tenant="t", user="u")
    tool = cache.read(ttl=60)(loaded("def search(q):\n  import odd_module\n  return odd_module"))
    assert (tool("q"), tool("q"), cache.ledger.total.hits) == (7, 7, 1)


def test_a_read_that_asks_at_the_terminal_is_not_cached(monkeypatch, caplog):
    answers, cache = iter("ab"), Cache(tenant="t", user="u")
    monkeypatch.setattr("builtins.input", lambda prompt: next(answers))
    ask = cache.read(ttl=60, name="ask")(lambda question: input(question))
    assert [ask("Which?"), ask("Which?")] == ["a", "b"]
    assert caplog.text.count("ignore_settings=['input']") == 1


def test_a_context_that_cannot_be_keyed_points_at_ignore_and_identity(caplog):
    class ToolContext:
        pass

    cache = Cache(tenant="t", user="u")
    cache.read(ttl=60, name="get")(lambda id, given: id)(1, ToolContext())
    assert re.search(r"ignore=\['given'\].*identity=", caplog.text)
    assert "register_type" not in caplog.text


def test_what_is_too_large_or_tangled_to_read_still_hits_and_stays_apart():
    cache, nested = Cache(tenant="t", user="u"), []
    cache.declare("search", ttl=60)
    for _ in range(500):
        nested = [nested]
    loop = {}
    loop["self"] = loop
    held = [[nested, 1], [nested, 2], [0] * 600_000, [0] * 600_000 + [1], [loop, 3], [loop, 4]]
    for value in held * 2:
        tool = cache.wrap((lambda items: lambda: items[-1])(value), name="search")
        assert tool() == value[-1]
    assert cache.ledger.total.hits == 6


def test_workers_tell_two_modules_apart_in_whichever_order_they_call(tmp_path):
    for order in ("eu", "us"), ("us", "eu"):
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            cache.declare("search", ttl=60)
            tools = {name: cache.wrap(of_a_client(name)) for name in order}
            assert tuple(tools[name]("q") for name in order) == order
    assert cache.ledger.total.hits == 2


@pytest.mark.parametrize("in_a_dict", [False, True])
def test_a_requests_connection_is_not_kept_alive(in_a_dict):
    cache, connections = Cache(tenant="t", user="u"), weakref.WeakSet()
    cache.declare("search", ttl=60, version=1)
    for _ in range(100):
        connections.add(connection := Searcher("any"))
        cache.wrap(over({"db": connection} if in_a_dict else connection), name="search")("q")
    gc.collect()
    assert len(connections) <= 2
    assert cache.ledger.total.hits == 99


def hits_after(tmp_path, before, after, **policy):
    for source, module in (before, "app"), (after, "moved.here"):
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            cache.read(ttl=60, **policy)(loaded(source, module))("q")
    return cache.ledger.total.hits == 1


def test_comments_and_moves_change_nothing(tmp_path):
    before = "N = 1\ndef search(q):\n    'Old.'\n    return [q in {'a', 'b'}, N]"
    after = "\n\ndef search(q):\n    'New.'\n    # why\n\n    return [q in {'a', 'b'}, N]\nN = 1"
    assert hits_after(tmp_path, before, after)


@pytest.mark.parametrize(("policy", "hits"), [({}, False), ({"version": "1"}, True)])
def test_a_version_takes_the_place_of_the_code(tmp_path, policy, hits):
    assert (
        hits_after(tmp_path, "def search(q): return 1", "def search(q): return 2", **policy) is hits
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("q in 'ab'", "q not in 'ab'"),
        ("q is None", "q is not None"),
        ("q < 'a'", "q <= 'a'"),
        ("dict(a=q)", "dict(b=q)"),
        ("[q, [q]]", "[[q, q]]"),
        ("f'{q!r}'", "f'{q!s}'"),
        ("1", "1.0"),
    ],
)
def test_the_smallest_edit_is_seen(tmp_path, before, after):
    assert not hits_after(tmp_path, *(f"def search(q): return {it}" for it in (before, after)))


def test_a_version_does_not_join_closures_over_other_values():
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60, version=3)
    assert [cache.wrap(over(n), name="search")("q") for n in "ab"] == ["q in a", "q in b"]


def test_an_idempotency_key_survives_an_edit(tmp_path):
    for number in (1, 2):
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            assert (
                cache.write(idempotency_key="q")(loaded(f"def search(q): return {number}"))("k")
                == 1
            )


def test_an_async_tool_under_a_plain_decorator_is_cached_in_every_worker(tmp_path):
    runs = []

    async def rate(code):
        runs.append(code)
        return 1.1

    for _ in range(2):
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            tool = cache.read(ttl=60)(logged(rate))
            assert [asyncio.run(tool("EUR")), asyncio.run(tool("EUR"))] == [1.1, 1.1]
            assert cache.ledger.total.calls == 2
    assert runs == ["EUR"]


def test_a_workflow_with_no_ttl_is_a_read():
    cache = Cache()
    cache.workflow(name="flow")(lambda: 1)
    assert (cache.policy("flow").kind, cache.is_read("flow", {})) == ("read", True)


def test_two_clients_in_a_thread_local_share_nothing():
    cache, local = Cache(tenant="t", user="u"), threading.local()

    class Client:
        def __init__(self, account):
            self.get = lambda: account

    @cache.read(ttl=60)
    def balance():
        return local.client.get()

    staging, production = Client("staging"), Client("production")
    for local.client in (staging, production, staging):
        assert balance() == local.client.get()
    assert cache.ledger.total.hits == 1
