"""Seeing and erasing what is stored."""

import json

import pytest

from semcache import Cache, Semantic
from semcache.declaring.config import Config
from semcache.integrations.mcp.server_cache import ServerCache
from semcache.policy import Policy
from tests.cli.commands import semcache


def fill(cache):
    cache.declare("customer", ttl=60, reads=["customers/{id}"])
    cache.declare("all", ttl=60, reads=["customers"])
    for tenant in ("acme", "globex"):
        with cache.session(tenant=tenant, user="u"):
            for number in (7, 8):
                cache.call("customer", {"id": number}, lambda n=number: f"customer {n}")
            cache.call("all", {}, list)


async def listed(app, **filters):
    if app.io.is_async:
        return [info async for info in app.cache.aentries(**filters)]
    return list(app.cache.entries(**filters))


async def test_entries(stored_app):
    app = stored_app
    fill(app.cache)
    app.clock.now += 10
    await app.invalidate("customers/8", tenant="globex")
    assert len(await listed(app)) == 6
    [info] = await listed(app, tenant="acme", tool="customer", resource="customers/7")
    assert (info.age, info.ttl_remaining, info.valid, info.result) == (10, 50, True, None)
    assert (info.resources, info.size) == (["customers/7"], 11)
    found = await listed(app, tool="customer", resource="customers/8", results=True)
    assert {(it.tenant, it.valid, it.result) for it in found} == {
        ("acme", True, "customer 8"),
        ("globex", False, "customer 8"),
    }


@pytest.mark.parametrize(("filters", "count"), [({}, 4), ({"tenant": "acme"}, 2)])
def test_purge_by_resource(any_store, filters, count):
    with Cache(any_store, store_timeout=10) as cache:
        fill(cache)
        assert cache.purge(resource="customers/7", **filters) == count
        assert list(cache.entries(resource="customers/7", **filters)) == []
        assert sum(info.valid for info in cache.entries()) == 6 - count


def test_the_commands_leave_no_text_behind(tmp_path):
    url = f"sqlite:///{tmp_path}/cache.db"
    with Cache(url, tenant="acme", user="u\x1b[2J") as cache:
        cache.declare("ask", ttl=600, reads=["customers/{id}"], semantic=Semantic("q"))
        for number, text in (7, "where is the zebra"), (8, "where is the lion"):
            cache.call("ask", {"id": number, "q": text}, text.upper)
    shown = semcache("list", "--store", url).stdout
    assert "customers/7" in shown and "ZEBRA" not in shown and "\x1b" not in shown
    asked = "--store", url, "--resource", "customers/7", "--json"
    assert (
        json.loads(semcache("list", *asked, "--results").stdout)["result"] == "WHERE IS THE ZEBRA"
    )
    assert json.loads(semcache("purge", *asked).stdout)["purged"] == 1
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir()).lower()
    assert b"zebra" not in left and b"lion" in left


def test_a_resource_is_erased_where_all_tenants_share_it_too(any_store):
    with Cache(any_store, tenant="acme", user="u", store_timeout=10) as cache:
        cache.declare("profile", ttl=60, scope="public", reads=["public:customers/{id}"])
        for number in (7, 8):
            cache.call("profile", {"id": number}, int)
        assert cache.purge(resource="customers/7") == 1
        assert [info.resources for info in cache.entries()] == [["public:customers/8"]]


def test_the_table_leaves_out_the_proxys_own_paths(tmp_path):
    url = f"sqlite:///{tmp_path}/cache.db"
    shared = ServerCache(Config(url, {}, {"get": Policy(ttl=3 * 86_400, reads=["a"])}), "s", True)
    with shared.cache as cache:
        cache.call("get", {}, int)
    row = semcache("list", "--store", url).stdout.splitlines()[1]
    assert "3.0 d" in row and row.endswith("yes   a")
