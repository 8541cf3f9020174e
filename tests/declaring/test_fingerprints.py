"""Functions share entries if they do the same, and only then."""

import asyncio
import functools
import gc
import re
import sqlite3
import types
import weakref
from dataclasses import dataclass

import pytest

from semcache import Cache, Semantic
from semcache.declaring import fingerprints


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


def test_wrapping_for_each_request_goes_on_hitting():
    cache, runs, count = Cache(tenant="t", user="u"), [], 0
    cache.declare("search", ttl=60)

    def request(connection):
        def search(q):
            nonlocal count
            count += 1
            runs.append(q)
            return connection.execute("select 1").fetchone()

        return cache.wrap(search)("q")

    assert [request(sqlite3.connect(":memory:")) for _ in range(3)] == [(1,)] * 3
    assert runs == ["q"]


def test_workers_tell_two_modules_apart_in_whichever_order_they_call(tmp_path):
    for order in ("eu", "us"), ("us", "eu"):
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            cache.declare("search", ttl=60)
            tools = {name: cache.wrap(of_a_client(name)) for name in order}
            assert tuple(tools[name]("q") for name in order) == order
    assert cache.ledger.total.hits == 2


def test_a_requests_connection_is_not_kept_alive(monkeypatch):
    monkeypatch.setattr(fingerprints, "_first_seen", fingerprints._FirstSeen())
    cache, connections = Cache(tenant="t", user="u"), weakref.WeakSet()
    cache.declare("search", ttl=60)
    for _ in range(100):
        connections.add(connection := Searcher("any"))
        cache.wrap(over({"connection": connection}), name="search")("q")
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
