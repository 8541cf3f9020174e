"""Events, the log, shadow mode and the ledger."""

import asyncio
import json
import logging

import pytest

from semcache import ConfigError, Semantic, ledger
from tests.harness import Harness

ASKED = "What is the return policy for orders placed in 2024?"


async def test_a_hit_reports_its_facts(app):
    @app.read(ttl=100, version=3, cost=0.25)
    async def get():
        app.clock.now += 2

    began = app.clock.now
    await get()
    app.clock.now += 38
    await get()
    miss, hit = app.events
    assert (miss.outcome, miss.reason, miss.not_stored) == ("miss", "not_found", None)
    assert (hit.outcome, hit.tier, hit.version, hit.key) == ("hit", "exact", "3", miss.key)
    assert (hit.fetched_at, hit.fetch_seconds, hit.ttl_remaining) == (began, 2, 60)
    assert (hit.staleness, hit.aging, miss.aging) == (0.4, True, False)


async def test_no_arguments_or_results_unless_asked(app, caplog):
    caplog.set_level(logging.DEBUG, "semcache")
    app.cache.declare("ask", ttl=60, reads=["firms/{firm}"], semantic=Semantic("q"))
    for q in (ASKED, ASKED.replace("2024", "2025"), ASKED):
        await app.call("ask", {"q": q, "firm": "secret"}, "secret")
    await app.invalidate("firms/secret")
    await app.call("ask", {"q": ASKED, "firm": "secret"}, "secret")
    reasons = ["no_neighbour", "number_differs", "same_arguments", "invalidated"]
    assert [event.reason for event in app.events] == reasons
    assert app.events[1].similarity > 0.92
    assert [record.event for record in caplog.records if hasattr(record, "event")] == app.events
    for word in ("secret", "orders"):
        assert word not in repr(app.events) + caplog.text


async def test_plain_words_and_data_on_request(mode):
    app = Harness(mode, tenant="t", user="u", explain=True, record_data=True)
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))
    other = ASKED.replace("2024", "2025")
    await app.call("ask", {"q": ASKED}, 1)
    await app.call("ask", {"q": other}, 2)
    assert app.last.explanation.startswith(f"similar at {app.last.similarity:.2f}, refused: 202")
    assert (app.last.arguments, app.last.result) == ({"q": other}, 2)


async def test_a_failing_hook_does_not_fail_the_call(app):
    app.cache.on_event(lambda event: 1 / 0)
    assert await app.call("anything", {}, "result") == "result"


async def test_shadow_mode_runs_the_tool_and_scores_what_it_would_have_served(mode):
    app = Harness(mode, tenant="t", user="u", shadow=True)
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))
    calls = [(ASKED, 1), (ASKED, 1), (ASKED, 2), (ASKED.lower(), 1), (ASKED.lower(), 3)]
    assert [await app.call("ask", {"q": q}, result) for q, result in calls] == [1, 1, 2, 1, 3]
    assert [(event.outcome, event.tier, event.right) for event in app.events] == [
        ("miss", None, None),
        ("shadow", "exact", True),
        ("shadow", "exact", False),
        ("shadow", "semantic", True),
        ("shadow", "semantic", False),
    ]
    total = app.cache.ledger.total
    assert (total.hits, total.shadow_hits, total.shadow_wrong) == (0, 4, 2)


async def test_the_semantic_tier_can_be_switched_off_and_on(app):
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))
    await app.call("ask", {"q": ASKED}, "first")
    app.cache.set_semantic("ask", False)
    assert await app.call("ask", {"q": ASKED.lower()}, "own") == "own"
    app.cache.set_semantic("ask", True)
    assert await app.call("ask", {"q": ASKED[:-1]}, "own") == "first"
    with pytest.raises(ConfigError, match="did you mean 'ask'"):
        app.cache.set_semantic("aks", False)


async def test_the_ledger_by_session_by_tool_and_in_total(app):
    @app.read(reads=["orders/{order}"], cost=0.25, name="get")
    async def get(order):
        app.clock.now += 2

    with app.cache.session() as first:
        await get(7), await get(7), await get(7)
        first.report(success=True)
    with app.cache.session(id="second") as second:
        await app.call("put", {})
        await get(7)
        await app.invalidate("orders/7")
        await get(7)
        second.report(success=False)
    book = app.cache.ledger
    total = book.total
    assert (total.calls, total.exact_hits, total.misses, total.writes) == (6, 2, 3, 1)
    assert (total.seconds_saved, total.cost_saved) == (4, 0.5)
    assert (total.tasks_succeeded, total.tasks_failed) == (1, 1)
    assert total.overhead_seconds > 0
    assert book.tools["get"].invalidated_by == {"(everything)": 1, "orders/7": 1}
    assert (first.account.hits, first.account.invalidated) == (2, 0)
    assert book.sessions["acme", "second"].invalidated == 2


async def test_the_ledger_is_bounded(app):
    app.cache.declare("get", ttl=60, reads=["orders/{n}"])
    for n in range(1200):
        with app.cache.session():
            await app.call(f"invented{n}", {})
            await app.call("get", {"n": n})
            await app.invalidate(f"orders/{n}")
            await app.call("get", {"n": n})
    book = app.cache.ledger
    assert len(book.sessions) == ledger.MAX_SESSIONS
    assert len(book.tools) == ledger.MAX_TOOLS + 1
    assert len(book.total.invalidated_by) == ledger.MAX_RESOURCES + 1
    assert (book.total.calls, book.total.invalidated) == (3600, 1200)


async def test_an_async_hook_is_awaited(app):
    seen = []

    @app.cache.on_event
    async def hook(event):
        await asyncio.sleep(0)
        seen.append(event.tool)

    await app.start(app.call("first", {}))
    assert seen == ["first"]
    app.cache.call("on the loop", {}, int)
    await asyncio.sleep(0.01)
    assert seen == ["first", "on the loop"]


@pytest.mark.parametrize(("explain", "resource"), [(False, "orders/*"), (True, "orders/7")])
async def test_an_invalidated_event_names_the_resource_and_the_write(mode, explain, resource):
    app = Harness(mode, tenant="t", user="u", explain=explain)
    app.cache.declare("get", ttl=60, reads=["orders/{id}"])
    app.cache.declare("cancel", writes=["orders/{id}"])
    for tool in ("get", "cancel", "get"):
        await app.call(tool, {"id": 7})
    assert (app.last.resource, app.last.written_by) == (resource, "cancel")
    await app.invalidate("orders/7")
    await app.call("get", {"id": 7})
    assert (app.last.resource, app.last.written_by) == (resource, None)


async def test_an_explanation_quotes_the_text_that_was_matched(mode):
    app = Harness(mode, tenant="t", user="u", explain=True)
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"))
    for text in ("how do I reset my password", "How do I reset my password?"):
        await app.call("ask", {"q": text}, "an answer")
    assert 'matched "how do I reset my password"' in app.last.explanation


async def test_a_refresh_ahead_carries_its_result(mode):
    app = Harness(mode, tenant="t", user="u", record_data=True)
    app.cache.declare("get", ttl=60, refresh_ahead=0.5)
    for result in ("old", "old", "new"):
        await app.call("get", {}, result)
        app.clock.now += 20
    while not (found := [event for event in app.events if event.reason == "refresh_ahead"]):
        await asyncio.sleep(0.01)
    assert found[0].result == "new"


async def test_a_recording_has_every_call_as_it_was_made(mode, tmp_path):
    app = Harness(mode, tenant="t", user="u", record=tmp_path / "calls.jsonl")

    @app.read(ignore=["context"])
    async def get(ids, context):
        return ids.pop()

    await get([1], object()), await get([1], object()), await app.call("undeclared", {}, "done")
    lines = map(json.loads, (tmp_path / "calls.jsonl").read_text().splitlines())
    assert [(it["tool"], it["args"], it["result"], it.get("hit"), it["user"]) for it in lines] == [
        ("get", {"ids": [1]}, 1, None, "u"),
        ("get", {"ids": [1]}, 1, True, "u"),
        ("undeclared", {}, "done", None, "u"),
    ]


async def test_a_semantic_field_that_calls_lack_is_named_once(app, caplog):
    app.cache.declare("ask", ttl=60, semantic=Semantic("query"))
    await app.call("ask", {"question": "a"}), await app.call("ask", {"question": "b"})
    assert caplog.messages == [
        "ask: a call was matched only exactly, as it has no argument 'query'"
    ]
