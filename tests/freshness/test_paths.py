"""The rules of resource paths hold in every position of a template."""

import pytest

from semcache import Cache
from semcache.freshness.resources import tokens_of

URL = "https://x.example/a/b/c/d/e/f/g/h/i/j/k/l/m"


def survives(template, arguments, change):
    cache = Cache(tenant="t", user="u")
    cache.declare("get", ttl=60, reads=[template])
    cache.declare("put", writes=[template])
    cache.call("get", arguments, lambda: "old")
    cache.invalidate(change) if isinstance(change, str) else cache.call("put", change, int)
    return cache.call("get", arguments, lambda: "new") == "old"


@pytest.mark.parametrize(
    ("template", "arguments", "change"),
    [
        ("r/{a}/b/{b}", {"a": "x/y", "b": "f/g"}, "r/x/y/b/f/g"),
        ("r/{a}/b/{b}", {"a": "x/y", "b": "f/g"}, "r/x/y/b"),
        ("r/{a}", {"a": "x/y"}, "r/x/y/b/f/g"),
        ("r/p-{a}-q/{b}", {"a": "x/y", "b": "f/g"}, "r/p-x/y-q/f/g"),
        ("pages/{a}", {"a": URL}, f"pages/{URL}"),
        ("f/{a}.json", {"a": 7}, {"a": "7.0"}),
        ("f/{a}.json", {"a": 7}, "f/7.0.json"),
        ("v1.{a}", {"a": "7.0"}, {"a": 7}),
        ("f/{a}{b}", {"a": "7.0", "b": "1"}, {"a": 7, "b": 1}),
        ("f/x-{a}", {"a": " Ａ "}, {"a": "a"}),
        ("f/x-{a}", {"a": 1}, {"a": [2, 1]}),
        ("f/x-{a}", {"a": 1}, {"a": None}),
        ("f/{a:path}/meta", {"a": "/d"}, {"a": "/d/a"}),
        ("f/{a:path}/meta", {"a": "/d/a"}, {"a": "/d"}),
        ("f/{a:path}", {"a": "x"}, "f/../d/x"),
        ("f/{a}", {"a": "x"}, {"a": "e" + "\u0301\u0316" * 100_000}),
        ("s/{a}-{b}-{c}", {"a": 1, "b": 1, "c": 1}, dict.fromkeys("abc", tuple(range(2, 87)))),
    ],
)
def test_a_change_reaches_its_reader(template, arguments, change):
    assert not survives(template, arguments, change)


@pytest.mark.parametrize(
    ("template", "arguments", "change"),
    [
        ("r/{a}/b/{b}", {"a": "x/y", "b": "f/g"}, "r/x/y/b/f/h"),
        ("r/{a}", {"a": "x/y"}, {"a": "x"}),
        ("r/{a}", {"a": "x/y/z"}, {"a": "x/y"}),
        ("f/{a}.json", {"a": 7}, {"a": "07"}),
        ("f/{a:path}/meta", {"a": "/d/a"}, {"a": "/d/b"}),
    ],
)
def test_and_no_sibling(template, arguments, change):
    assert survives(template, arguments, change)


@pytest.mark.parametrize("depended_on", ["r/x/y", "r/x%2Fy", "r/x\N{FULLWIDTH SOLIDUS}y"])
@pytest.mark.parametrize("invalidated", ["r/x/y", "r/x%2Fy"])
def test_two_texts_for_one_value_meet(depended_on, invalidated):
    cache = Cache(tenant="t", user="u")
    cache.declare("get", ttl=60, reads=[])
    cache.call("get", {}, lambda: cache.depend(depended_on) or "old")
    assert cache.call("get", {}, lambda: "new") == "old"
    cache.invalidate(invalidated)
    assert cache.call("get", {}, lambda: "new") == "new"


@pytest.mark.parametrize(("path", "count"), [("a", 6), ("a/b/c/d/e/f", 16)])
def test_an_invalidation_deletes_two_tokens_for_each_segment_and_four_more(path, count):
    assert len(tokens_of("app", "acme", path)) == count
