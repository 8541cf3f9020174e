"""Declaring tools, by decorator and by file."""

import functools
import inspect
import re
import sys
from datetime import timedelta
from uuid import UUID

import pytest

from semcache import Cache, ConfigError, Semantic
from semcache.declaring.config import load_config
from semcache.options import Options


@pytest.fixture
def cache():
    return Cache(tenant="t", user="u")


def search(query, limit=5, trace=None):
    return [query, limit, trace]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({}, "needs a ttl or a category"),
        ({"tll": 5}, "unknown key 'tll'; did you mean 'ttl'?"),
        ({"ttl": -1}, "ttl: input should be greater than 0"),
        ({"ttl": "5m"}, "ttl: input should be a valid number, not '5m'"),
        ({"ttl": True}, "ttl: input should be a valid number"),
        ({"ttl": float("inf")}, "ttl: input should be a finite number"),
        ({"category": "wether"}, "did you mean 'weather'?"),
        ({"ttl": 5, "scope": "global"}, "scope: input should be 'session', 'user'"),
        ({"ttl": 5, "writes": []}, "writes is for write tools"),
        (
            {"ttl": 5, "reads": ["a/{limt}"]},
            "'limt', which is not an argument; did you mean 'limit'",
        ),
        ({"ttl": 5, "reads": ["a/{limit"]}, "can't read '{limit'"),
        ({"ttl": 5, "reads": ["a/{@tenant}"]}, "can't read '{@tenant}'"),
        ({"ttl": 5, "reads": ["a/{trace}"], "ignore": ["trace"]}, "the ignored argument 'trace'"),
        ({"ttl": 5, "reads": ["{query}"], "semantic": Semantic("query")}, "semantic argument"),
        ({"ttl": 5, "scope": "public", "reads": ["docs"]}, "only paths that start with 'public:'"),
        ({"ttl": 5, "ignore": ["tracer"]}, "ignore names 'tracer'"),
        ({"ttl": 5, "semantic": Semantic("qeury")}, "semantic names 'qeury'"),
        ({"ttl": 5, "semantic": {"fields": ["query"], "treshold": 1}}, "did you mean 'threshold'"),
        ({"ttl": 5, "semantic": {"fields": ["query"], "threshold": 92}}, "semantic: threshold:"),
        ({"ttl": 5, "cache_if": {"matches": "("}}, "cache_if: matches:"),
    ],
)
def test_a_bad_policy_names_the_tool_and_the_cause(cache, policy, message):
    with pytest.raises(ConfigError, match=f"^tool 'search': .*{re.escape(message)}"):
        cache.read(**policy)(search)


def test_a_second_tool_of_one_name_is_an_error(cache):
    cache.read(ttl=5)(search)
    with pytest.raises(ConfigError, match="already a tool named 'search'"):
        cache.write()(search)


def test_a_workflow_is_never_wider_than_a_user(cache):
    with pytest.raises(ConfigError, match="'user' or 'session'"):
        cache.workflow(scope="tenant")(search)


def test_generators_are_refused(cache):
    def pages():
        yield 1

    async def stream():
        yield 1

    for function in (pages, stream, functools.wraps(pages)(lambda: pages())):
        for decorator in (cache.read(ttl=5), cache.write()):
            with pytest.raises(ConfigError, match="generator"):
                decorator(function)


def test_a_decorator_without_its_parentheses_says_so(cache):
    with pytest.raises(ConfigError, match=re.escape("@cache.write(")):
        cache.write(search)


def test_spellings_of_one_call_share_an_entry(cache):
    cached = cache.read(ttl=5, ignore=["trace"])(search)
    assert inspect.signature(cached) == inspect.signature(search)
    first = cached("a", trace=1)
    assert cached(limit=5, query="a") == cached("a", 5, 2) == first
    assert cache.call("search", {"query": "a"}, list) == first
    assert cached("a", 6) == ["a", 6, None]


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((), {}), (("a", 5, None, 4), {}), (("a",), {"query": "a"}), (("a",), {"x": 1})],
)
def test_a_wrong_call_is_a_type_error_even_when_cached(cache, args, kwargs):
    cached = cache.read(ttl=5)(search)
    cached("a")
    with pytest.raises(TypeError):
        cached(*args, **kwargs)


def test_variadic_arguments(cache):
    @cache.read(ttl=5, ignore=["trace"], reads=["rows/{row}"])
    def echo(first, /, *rest, **named):
        return first, rest, named

    assert echo(1, 2, first=3) == (1, (2,), {"first": 3})
    assert echo(3, 2, first=3) == (3, (2,), {"first": 3})
    assert echo(1, row=1, trace="a") == echo(1, trace="b", row=1)


async def test_methods(cache):
    class Client:
        def __init__(self, region):
            self.region, self.runs = region, 0

        @cache.read(ttl=5, instance_key=lambda self: self.region)
        def where(self):
            self.runs += 1
            return self.region

        @cache.read(ttl=5, instance_key="region")
        async def awhere(self):
            return self.region

        @cache.read(ttl=5, ignore=["cls"])
        @classmethod
        def version(cls):
            return 1

        @cache.write()
        def move(self):
            pass

    eu, us, eu_again = Client("eu"), Client("us"), Client("eu")
    assert [client.where() for client in (eu, us, eu_again)] == ["eu", "us", "eu"]
    assert [await client.awhere() for client in (eu, us)] == ["eu", "us"]
    assert (eu_again.runs, Client.version()) == (0, 1)
    eu.move()
    assert (eu_again.where(), eu_again.runs) == ("eu", 1)
    assert cache.policy("Client.where").kind == "read"
    with pytest.raises(ConfigError, match="a method needs instance_key"):
        cache.read(ttl=5, name="bare")(lambda self: None)


def test_version_and_reads_are_part_of_the_key(any_store):
    policies = [{}, {"version": 2}, {"reads": ["docs"]}]
    for index, policy in enumerate(policies):
        with Cache(any_store, tenant="t", user="u") as cache:
            cache.declare("get", ttl=60, **policy)
            assert cache.call("get", {}, lambda i=index: i) == index


CONFIG = """\
tenant = "t"
user = "u"
[categories]
weather = 5
[tools.search]
category = "weather"
reads = ["docs"]
[tools.edit]
writes = ["docs/{page}"]
[tools.think]
writes = []
"""


@pytest.mark.parametrize("saved", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_from_config(tmp_path, saved):
    path, events = tmp_path / "semcache.toml", []
    path.write_bytes(saved.encode())
    cache = Cache.from_config(path, clock=lambda: 0, on_event=events.append)
    cached = cache.wrap(search, ignore=["trace"])
    assert cached("a", trace=1) == ["a", 5, 1]
    assert events[0].ttl_remaining == 5
    cache.call("think", {}, list)
    assert cached("a", trace=2) == ["a", 5, 1]
    cache.call("edit", {"page": 1}, list)
    assert cached("a", trace=3) == ["a", 5, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tools.a]\nttl = \n", "line 2"),
        ("[tools.a]\nscop = 'user'", "tool 'a': unknown key 'scop'; did you mean 'scope'?"),
        ("[tools.a]\nreads = ['x']", "tool 'a': reads is for read tools, which need a ttl"),
        ("[tools.a]\nttl = 1\nwrites = []", "tool 'a': writes is for write tools"),
        ("[tools.a]\nttl = 1\nsemantic = true", "tool 'a': semantic:"),
        ("[tool.a]\nttl = 1", "unknown key 'tool'; did you mean 'tools'?"),
        ("[a]\nttl = 1", "go under [tools.NAME]"),
        ("[[tools]]\nttl = 1", "one table for each tool"),
        ("[tools]\na = 1", "tool 'a' must be a table"),
        ("[tools.fs.read]\nttl = 1", '[tools."fs.read"]'),
        ("max_bytes = '1GB'", "max_bytes: input should be a valid integer"),
    ],
)
def test_a_bad_config_names_the_file_and_the_cause(tmp_path, text, message):
    path = tmp_path / "semcache.toml"
    path.write_text(text)
    with pytest.raises(ConfigError, match=f"semcache.toml: .*{re.escape(message)}"):
        Cache.from_config(path)


def test_a_lifetime_may_be_a_timedelta_and_a_caller_a_number():
    cache = Cache(tenant=7, user=UUID(int=8))
    cache.declare("get", ttl=timedelta(minutes=2))
    assert cache.policy("get").ttl == 120
    cache.call("get", {}, lambda: "first")
    with cache.session(tenant="7", user=str(UUID(int=8))):
        assert cache.call("get", {}, lambda: "second") == "first"


@pytest.mark.parametrize("arguments", [None, '{"id": 1}'])
def test_arguments_by_name_must_be_a_mapping(arguments):
    with pytest.raises(TypeError, match="get: give the arguments as a dict"):
        Cache(tenant="t").call("get", arguments, lambda: 1)


def test_every_kind_of_parameter_is_bound():
    cache, runs = Cache(tenant="t", user="u"), []

    @cache.read(ttl=60)
    def get(a, /, b=2, *rest, c=3, **more):
        runs.append((a, b, rest, c, more))

    for _ in range(2):
        get(1), get(1, 2), get(1, c=3, b=2), get(1, 2, 3), get(1, a=1), get(1, c=4)
    assert runs == [
        (1, 2, (), 3, {}),
        (1, 2, (3,), 3, {}),
        (1, 2, (), 3, {"a": 1}),
        (1, 2, (), 4, {}),
    ]
    with pytest.raises(TypeError, match=r"get\(\) missing 1 required positional argument: 'a'"):
        get()


def test_the_methods_of_two_instances_share_nothing(cache):
    class Api:
        def get(self):
            return 1

    cache.declare("get", ttl=60)
    first = Api()
    assert cache.wrap(first.get, name="get")() == cache.wrap(first.get, name="get")() == 1
    assert cache.wrap(Api().get, name="get")() == 1
    assert cache.ledger.total.hits == 1


def test_an_annotation_is_never_evaluated(cache):
    lazy = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
    module = {}
    exec(f"{lazy}def get(order: OnlyForTypeChecking): return order", module)
    assert cache.read(ttl=60)(module["get"])(1) == 1


def test_a_password_is_in_no_message_or_repr(tmp_path):
    url = "redis://user:secret@host"
    (tmp_path / "c.toml").write_text(f'store = "{url}"\nidempotency_store = "{url}"')
    with pytest.raises(ConfigError, match="idempotency_store") as error:
        Cache(idempotency_store=[url])
    shown = [error.value, load_config(tmp_path / "c.toml"), Options(idempotency_store=url)]
    assert "secret" not in repr(shown)
