"""Tools that both read and write."""

import pytest

from semcache import Cache, ConfigError

SQL = {"sql": "query", "dialect": "mysql"}


@pytest.mark.parametrize(
    "read_if", [lambda given: given["method"] == "GET", {"argument": "method", "one_of": ["GET"]}]
)
async def test_a_call_that_passes_is_a_read_and_any_other_a_write(stored_app, read_if):
    app, paths = stored_app, ["http/{url:path}"]
    app.cache.declare("http", ttl=60, read_if=read_if, reads=paths, writes=paths)
    a, b = ({"method": "GET", "url": url} for url in "ab")
    for call in (a, b, a, {**a, "method": "PUT"}, {**a, "method": "PUT"}, a, b, {"url": "b"}, b):
        await app.call("http", call)
    outcomes = "miss miss hit write write miss hit write miss"
    assert [event.outcome for event in app.events] == outcomes.split()


async def test_sql(app):
    paths = ["db/{@tables}"]
    app.cache.declare("sql", ttl=60, read_if=SQL, reads=paths, writes=paths)
    for query, outcome in [
        ("select * from a", "miss"),
        ("select * from b join c", "miss"),
        ("select now() from a", "bypass"),
        ("update c set x = 1", "write"),
        ("select * from a", "hit"),
        ("select * from b join c", "miss"),
        ("not SQL at all (", "write"),
        ("select * from a", "miss"),
    ]:
        await app.call("sql", {"query": query, "@tables": "a"})
        assert app.last.outcome == outcome, query


async def test_a_setting_clears_all_that_the_tool_reads(app):
    app.cache.declare("sql", ttl=60, read_if=SQL, reads=["db/{@tables}"], writes=["log"])
    for query in 2 * ("use other", "select * from a"):
        await app.call("sql", {"query": query})
    assert app.last.reason == "invalidated"


async def test_a_public_tool_invalidates_its_own_reads(app):
    app.cache.declare("sql", ttl=60, read_if=SQL, scope="public", reads=["public:db"])
    for query in ("select * from a", "delete from a", "select * from a"):
        await app.call("sql", {"query": query})
    assert app.last.reason == "invalidated"


def test_a_plan_with_a_write_runs_every_time(tmp_path):
    config = tmp_path / "semcache.toml"
    config.write_text('[tools.sql]\nttl = 60\nread_if = { sql = "query" }\nidempotency_key = "key"')
    cache, ran = Cache.from_config(config, tenant="t", user="u"), []
    for _ in range(2):
        cache.plan([("sql", {"query": "delete from a"})], lambda *step: ran.append(step))
    assert len(ran) == 2


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"read_if": SQL}, "needs a ttl"),
        ({"ttl": 1, "writes": ["a"]}, "needs read_if"),
        ({"ttl": 1, "read_if": {"argument": "method"}}, "one_of"),
        ({"ttl": 1, "read_if": "GET"}, "give a function"),
        ({"ttl": 1, "read_if": {"sql": "q", "dialect": "mysq"}}, "mysq"),
        ({"ttl": 1, "reads": ["{@tables}"]}, "needs read_if"),
        ({"ttl": 1, "read_if": SQL, "semantic": {"fields": ["query"]}}, "can't be semantic"),
    ],
)
def test_bad_settings(policy, message):
    with pytest.raises(ConfigError, match=message):
        Cache().declare("tool", **policy)
