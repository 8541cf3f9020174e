"""`limit`: an entry with a longer ranked list answers a call for a shorter one."""

import json

import pytest
from pydantic import BaseModel

from semcache import ConfigError, Semantic
from semcache.values.ranked import Uncuttable, cut
from tests.semantic.search_support import PAGES, PASSWORD, REWORDED, Desk, retrieve

ROWS = [{"text": f"päge {letter}", "tags": ["a", "b", "c", "d"]} for letter in "abcdefgh"]


class Reply(BaseModel, frozen=True):
    query: str
    found: list[dict]


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    "make",
    [
        list,
        tuple,
        lambda rows: [(row, 0.5) for row in rows],
        lambda rows: {"results": rows, "images": [], "total": 120, "took": 0.5},
        lambda rows: Reply(query="the 5 best pages", found=rows),
        lambda rows: {"results": rows, "status": "ok", "took": "0.5 ms", "answer": None},
        lambda rows: {
            "content": blocks(*(row["text"] for row in rows)),
            "structuredContent": {"result": [row["text"] for row in rows]},
        },
        json.dumps,
        lambda rows: json.dumps({"hits": {"hits": rows}}, indent=2, ensure_ascii=False),
        lambda rows: {"ids": [[row["text"] for row in rows]], "documents": [rows]},
        lambda rows: {"content": blocks(json.dumps(rows)), "structuredContent": {"result": rows}},
        lambda rows: json.dumps({"content": blocks(*map(json.dumps, rows)), "isError": False}),
    ],
)
def test_a_cut_result_is_what_the_tool_would_have_returned(make):
    assert cut(make(ROWS[:5]), 3, 5) == make(ROWS[:3])


def test_a_list_that_ran_out_is_cut_or_kept():
    assert cut({"results": ROWS[:4]}, 3, 10) == {"results": ROWS[:3]}
    assert cut(ROWS[:2], 3, 10) == ROWS[:2]
    assert cut([], 3, 10) == []


@pytest.mark.parametrize(
    "result",
    [
        "a\n\nb\n\nc\n\nd\n\ne",
        {"results": ROWS[:5], "count": 5},
        {"results": ROWS[:4], "top_k": 5},
        {"results": ROWS[:5], "message": "Found 5 pages"},
        {"results": ROWS[:5], "facets": ROWS[:5]},
        {"results": ROWS[:2], "facets": ROWS[:5]},
        {"content": "a\n\nb\n\nc\n\nd\n\ne", "artifact": ROWS[:5]},
        {"content": blocks("a; b; c; d; e")},
        ROWS[0],
        ROWS,
        (ROWS[:5], [0.5] * 5),
        [{"results": ROWS[:5]}],
        {"results": ROWS[:5], "message": "Found(5)."},
        {"results": ROWS[:5], "answer": "A summary of them all."},
        {"results": ROWS[:5], "answer": "全部页面的摘要"},
        {"results": ROWS[:5], "next_cursor": "ZQ=="},
        {"results": ROWS[:4], "hasMore": False},
        {"results": ROWS[:5], "min_score": 0.25},
        {"content": blocks("Results:", "a", "b", "c", "d")},
        ("an answer", "its source", "a note", "a date"),
        ("an answer", ROWS[:2], {}, None, 0.5),
    ],
)
def test_a_result_that_may_depend_on_the_limit_in_another_way_is_not_cut(result):
    with pytest.raises(Uncuttable):
        cut(result, 3, 5)


async def test_a_larger_limit_answers_a_smaller_one(stored_app):
    app = stored_app

    @app.read(limit="top_k")
    async def search(query, top_k=3):
        return ROWS[:top_k]

    for top_k, reason in [
        (3, "not_found"),
        (2, "same_arguments"),
        (5, "limit_larger"),
        (3, "same_arguments"),
        (5, "same_arguments"),
        (None, "not_found"),  # these mean something else, and are matched exactly
        (0, "not_found"),
        (-1, "not_found"),
    ]:
        assert await search("q", top_k) == ROWS[:top_k]
        assert app.last.reason == reason


async def test_a_result_that_cannot_be_cut_still_answers_its_own_limit(app, caplog):
    @app.read(limit="k")
    async def search(k):
        return "\n\n".join("abcdef"[:k])

    for k in (5, 3, 5, 3, 2):
        assert await search(k) == "\n\n".join("abcdef"[:k])
    assert [event.outcome for event in app.events] == ["miss", "miss", "hit", "hit", "miss"]
    assert caplog.text.count("could not be cut") == 1


async def test_in_the_semantic_tier(mode):
    desk = Desk(mode, policy={"limit": "top_k"})
    first = await desk.search(PASSWORD, top_k=3)
    assert await desk.search(REWORDED, top_k=2) == first[:2]
    assert await desk.search(REWORDED, top_k=4) == retrieve(REWORDED, 4)
    assert desk.last.reason == "limit_larger"
    assert await desk.search("how can I reset my password", top_k=1) == first[:1]


async def test_only_the_items_that_would_be_served_count(mode):
    desk = Desk(mode, policy={"limit": "top_k"})
    last = [f"{title}: {PAGES[title]}" for title in ("Refunds", "Invoices", "Reset a password")]
    await desk.search(PASSWORD, last, top_k=3)
    assert await desk.search(REWORDED, top_k=3) == last
    await desk.search(REWORDED, top_k=2)
    assert desk.last.reason == "less_relevant"


async def test_a_plan_is_not_answered_by_one_with_another_limit(app):
    app.cache.declare("search", ttl=60, limit="k")
    plan = app.cache.aplan if app.io.is_async else app.cache.plan
    for k in (5, 3):
        steps = [("search", {"k": k})]
        assert await app.io.call(plan, steps, lambda _, given: ROWS[: given["k"]]) == [ROWS[:k]]


class Request(BaseModel):
    query: str
    language: str = "en"
    top_k: int = 5


@pytest.mark.parametrize("make", [Request, dict])
async def test_text_and_limit_inside_an_argument(app, make):
    @app.read(semantic=Semantic("args.query"), limit="args.top_k", reads=["docs/{args.language}"])
    async def search(args):
        return ROWS[: dict(args)["top_k"]]

    request = make(query=PASSWORD, language="en", top_k=5)
    await search(request)
    assert request == make(query=PASSWORD, language="en", top_k=5)
    assert (
        await search(make(query="how can I reset my password", language="en", top_k=2)) == ROWS[:2]
    )
    assert app.last.tier == "semantic"
    await search(make(query="how can I reset my password", language="de", top_k=2))
    assert app.last.outcome == "miss"


async def test_a_field_that_is_not_text_draws_one_warning(app, caplog):
    app.cache.declare("search", ttl=60, semantic=Semantic("args"))
    await app.call("search", {"args": None})
    assert not caplog.text
    for query in ("a", "b"):
        await app.call("search", {"args": {"query": query}})
    assert caplog.text.count('Semantic("args.query")') == 1


@pytest.mark.parametrize(
    "policy",
    [
        {"limit": "k"},
        {"limit": "args.k", "ignore": ["args"]},
        {"limit": "args.k", "reads": ["docs/{args.k}"]},
        {"semantic": Semantic("args.query"), "reads": ["docs/{args}"]},
        {"semantic": Semantic("arg.query")},
    ],
)
def test_a_policy_that_could_serve_a_wrong_result_is_refused(app, policy):
    with pytest.raises(ConfigError):
        app.cache.read(ttl=60, **policy)(lambda args: None)
