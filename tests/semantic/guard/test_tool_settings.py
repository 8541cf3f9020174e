"""A tool's keywords and synonyms, through the real model."""

import asyncio

import pytest

from semcache import Cache, Semantic
from semcache.errors import ConfigError
from semcache.semantic.guard import Guard
from semcache.semantic.matcher import Matcher

GROUPS = [
    ["pg", "postgres"],
    ["billing service", "ledgerd"],
    ["purge", "wipe"],
    ["IT", "helpdesk"],
    ["list", "roster"],
    ["工单", "服务请求"],
    ["wagen", "fahrzeug"],
]


def hits(mode, a, b, **settings):
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60, semantic=Semantic("q", **settings))
    if mode == "sync":
        return [cache.call("search", {"q": q}, lambda q=q: q) for q in (a, b)] == [a, a]

    async def both():
        return [await cache.acall("search", {"q": q}, lambda q=q: q) for q in (a, b)]

    return asyncio.run(both()) == [a, a]


@pytest.mark.parametrize("guard", [True, False])
def test_each_setting_mends_a_miss(mode, guard):
    common = {"guard": guard, "threshold": 0.99}
    for a, b, setting in [
        ("postgres index bloat vacuum", "vacuum bloat postgres index", {"keywords": True}),
        ("restart the billing service", "restart the ledgerd", {"synonyms": GROUPS}),
    ]:
        assert not hits(mode, a, b, **common)
        assert hits(mode, a, b, **common, **setting)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("how do I tune PG", "how to tune postgres"),
        ("tune pg", "tune PostgreSQL"),  # the built-in synonyms still hold
        ("logs of the billing-service", "logs of ledgerd"),
        ("wiping the cache", "purging the cache"),
        ("IT opening hours", "helpdesk opening hours"),
        ("查询工单状态", "服务请求的状态"),
        ("wo ist mein Wagen", "wo ist mein Fahrzeug"),
    ],
)
def test_synonyms_match_in_any_case_inflection_and_language(a, b):
    guard = Guard(synonyms=GROUPS)
    assert Guard().compare(a, b).level != "same"
    assert guard.compare(a, b).level == "same"
    assert guard.terms(a) == guard.terms(b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ('find "pg" in the logs', 'find "postgres" in the logs'),
        ("read /etc/pg/main.conf", "read /etc/postgres/main.conf"),
        ("is it open", "is helpdesk open"),
        ("roster changes", "changes"),
        ("billing errors", "ledgerd errors"),
        ("wiped disks", "purge disks"),
        ("pg 15 upgrade", "postgres 16 upgrade"),
    ],
)
def test_synonyms_reach_no_further(a, b):
    assert Guard(synonyms=GROUPS).compare(a, b).level != "same"


def test_only_a_changed_setting_changes_the_signature():
    def signature(**settings):
        return Matcher(Semantic("q", **settings)).model_signature

    assert signature() == signature(keywords=False, synonyms=[]) == "onnx-6ea94d8f890e7e0e-n2-g3"
    assert signature(synonyms=[["a1", "b1"]]) == signature(synonyms=[("b1", "a1")])
    changes = {}, {"keywords": True}, {"synonyms": GROUPS}, {"synonyms": GROUPS[1:]}
    assert len({signature(**change) for change in changes}) == 4


@pytest.mark.parametrize(
    ("synonyms", "words"),
    [
        ("k8s", "list of groups"),
        ({"k8s": "kubernetes"}, "list of groups"),
        (["k8s", "kubernetes"], "groups of two or more"),
        ([["k8s"]], "groups of two or more"),
        ([["k8s", 8]], "not a text"),
        ([["k8s", " "]], "holds no word"),
        ([["pg", "postgres"], ["PG", "page"]], "in two groups"),
    ],
)
def test_bad_synonyms_are_named(synonyms, words):
    with pytest.raises(ConfigError, match=f"synonyms: .*{words}"):
        Semantic("q", synonyms=synonyms)
