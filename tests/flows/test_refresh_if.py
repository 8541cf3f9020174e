"""An argument such as force_refresh sends a call to the tool."""

import asyncio

import pytest

from semcache import Cache, ConfigError, Semantic
from semcache.semantic.tier import SemanticTier


async def test_a_forced_call_runs_and_later_calls_get_nothing_older(stored_app):
    wiki = {"a": "draft", "b": "draft"}

    @stored_app.read()
    async def get_page(name, force_refresh=False):
        return wiki[name]

    assert await get_page("a", True) == await get_page("a") == await get_page("b") == "draft"
    wiki.update(a="final", b="final")
    assert await get_page("a") == "draft"
    assert await get_page("a", force_refresh=True) == "final"
    assert stored_app.last.reason == "refresh"
    assert (await get_page("a"), await get_page("b")) == ("final", "draft")


@pytest.mark.parametrize(
    ("name", "forced", "plain"),
    [
        ("forceRefresh", True, False),
        ("no-cache", "true", None),
        ("refresh", 1, False),
        ("use_cache", False, True),
        ("skip_cache", "Yes", False),
    ],
)
async def test_the_usual_flags_need_no_setting(app, name, forced, plain):
    app.cache.declare("get", ttl=60)
    forms = [{}, {name: plain}, {name: forced}]
    assert [await app.call("get", form, "old") for form in forms[::-1]] == ["old"] * 3
    assert [await app.call("get", form, "new") for form in forms] == ["old", "old", "new"]
    assert [await app.call("get", form, "new") for form in forms] == ["new"] * 3


async def test_a_forced_result_is_served_to_others_only_if_the_flag_is_ignored(app):
    app.cache.declare("get_token", ttl=60)
    await app.call("get_token", {"refresh": True}, "a refresh token")
    assert await app.call("get_token", {"refresh": False}, "an access token") == "an access token"
    app.cache.declare("get_page", ttl=60, ignore=["refresh"])
    await app.call("get_page", {}, "old")
    assert await app.call("get_page", {"refresh": True}, "new") == "new"
    assert await app.call("get_page", {}, "newer") == "new"


def test_a_config_file_names_other_flags(tmp_path):
    config = tmp_path / "semcache.toml"
    config.write_text('[tools.get]\nttl = 60\nrefresh_if = { "options.cache" = "off", age = 0 }')
    with Cache.from_config(config, tenant="t", user="u") as cache:
        forms = [{"options": {}}, {"options": {"cache": "off"}}, {"age": 0}, {"refresh": True}]
        assert [cache.call("get", form, lambda: "old") for form in forms[::-1]] == ["old"] * 4
        found = [cache.call("get", form, lambda: "new") for form in (*forms, forms[0])]
        assert found == ["old", "new", "new", "new", "new"]


async def test_a_function_decides_and_its_failure_runs_the_tool(app):
    app.cache.declare("get", ttl=60, refresh_if=lambda arguments: arguments["age"] < 10)
    forms = [{"age": 30}, {"age": 5}, {}]
    for result in "old", "new":
        found = [await app.call("get", form, result) for form in forms]
    assert found == ["old", "new", "new"]


async def test_a_flag_that_is_on_by_default_or_disowned_still_hits(app):
    @app.read()
    async def list_fruit(fresh=True):
        return []

    @app.read(refresh_if={})
    async def list_fish(fresh=False):
        return []

    for _ in range(2):
        await list_fruit()
        await list_fish(fresh=True)
    assert app.runs == ["list_fruit", "list_fish"]


async def test_a_refresh_passes_through_workflows_both_ways(app):
    wiki = ["draft"]

    @app.read()
    async def get_page(force_refresh=False):
        return wiki[0]

    @app.workflow()
    async def report(force_refresh=False):
        return await get_page()

    @app.workflow()
    async def poll():
        return await get_page(force_refresh=True)

    assert await report() == "draft"
    wiki[0] = "second"
    assert await report(force_refresh=True) == await report() == await poll() == "second"
    wiki[0] = "third"
    assert await poll() == await report() == "third"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("force", "give a function, or a table"),
        ({"options": {"force": True}}, "give a function, or a table"),
        ({"forse": True}, "did you mean 'force'"),
    ],
)
def test_a_bad_setting_is_refused(rule, message):
    with Cache() as cache, pytest.raises(ConfigError, match=message):
        cache.read(ttl=60, refresh_if=rule)(lambda force: None)


async def test_read_if_takes_a_pattern_for_writes(app):
    app.cache.declare("api", ttl=60, read_if={"argument": "query", "not_matches": "mutation"})
    for query in "{ a }", "{ a }", "mutation { b }", "{ a }", None:
        await app.call("api", {"query": query}, 1)
    assert [event.outcome for event in app.events] == ["miss", "hit", "write", "miss", "write"]


async def test_a_refresh_joins_no_older_call_though_the_semantic_tier_fails(app, monkeypatch):
    async def broken(*arguments):
        raise OSError("down")

    monkeypatch.setattr(SemanticTier, "search", broken)
    wiki, gate = {"a": "draft"}, app.gate()

    @app.read(semantic=Semantic("name"), ignore=["force_refresh"])
    async def get_page(name, force_refresh=False):
        text = wiki[name]
        if len(app.runs) == 1:
            await gate.pause()
        return text

    older = app.start(get_page("a"))
    await gate.reached()
    wiki["a"] = "final"
    forced = app.start(get_page("a", force_refresh=True))
    await asyncio.wait([forced], timeout=1)
    gate.open()
    assert (await forced, await older) == ("final", "draft")
