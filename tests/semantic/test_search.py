"""Search mode: a cached result is checked against the new query."""

import asyncio
import json
import threading
from functools import partial
from pathlib import Path

import pytest

from semcache import Cache, ConfigError, Semantic
from semcache.semantic.index import neighbours
from semcache.semantic.search_mode import retries
from tests.semantic.search_support import PAGES, PASSWORD, REWORDED, Counting, Desk, retrieve

LOOK_ALIKES = Path(__file__).parents[2] / "calibration" / "search" / "look-alikes.jsonl"

TROUBLE = "forgot my password, trouble signing in, who can help with the account"
FORGOT = "forgot password, request a reset link to log in"


async def test_a_rewording_that_the_guard_would_refuse_hits(mode, any_store):
    desk = Desk(mode, any_store)
    with desk.cache:
        first = await desk.search(PASSWORD)
        assert await desk.search(REWORDED) == first != retrieve(REWORDED)
        assert (desk.last.tier, desk.last.reason) == ("semantic", "relevant")
        assert "its best item leads" in desk.last.explanation


async def test_a_result_is_refused_when_the_bucket_has_a_better_item(mode):
    off_topic = [{"title": title, "text": PAGES[title]} for title in ("Refunds", "Invoices")]
    desk = Desk(mode)
    await desk.search("which pages are there?", retrieve(PASSWORD))
    await desk.search(PASSWORD, off_topic)
    assert await desk.search(REWORDED) == retrieve(REWORDED)
    assert desk.last.reason == "less_relevant"
    assert "its best item trails" in desk.last.explanation


async def test_an_invalidated_item_is_no_rival(mode):
    weak = [{"title": "Account help", "text": "Trouble with a password? Ask support."}]
    for invalidate, reason in ((False, "less_relevant"), (True, "relevant")):
        desk = Desk(mode)
        await desk.search("which pages are there?", retrieve(PASSWORD, 1))
        if invalidate:
            await desk.invalidate("docs", tenant="acme")
        await desk.search(TROUBLE, weak)
        await desk.search(FORGOT)
        assert desk.last.reason == reason


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("reset the password of user 17", "reset the password of user 18", "number_differs"),
        ("reset my password", "reset my router password", "look_alike"),
        (
            "forgot password, request a reset link",
            "forgot passkey, request a reset link",
            "look_alike",
        ),
        ("can resets lead to lockouts", "do lockouts cause resets", "look_alike"),
    ],
)
async def test_a_look_alike_misses(mode, first, second, reason):
    desk = Desk(mode)
    await desk.search(first)
    await desk.search(second)
    assert (desk.last.outcome, desk.last.reason) == ("miss", reason)


async def test_at_most_one_look_alike_in_twenty_is_served():
    cases = [json.loads(line) for line in LOOK_ALIKES.read_text("utf-8").splitlines()[::2]]
    desk = Desk("sync")
    for number, case in enumerate(cases):
        for query, text in ((case["a"], case["a_text"]), (case["b"], case["b_text"])):
            await desk.search(query, [text], tenant=number)
    assert len(cases) >= 100
    assert desk.cache.ledger.total.hits <= len(cases) / 20


async def test_a_given_threshold_binds_with_or_without_a_judge(mode):
    assert Semantic("q", search=True).threshold < Semantic("q").threshold
    for judge in ({}, {"max_error": 0.05}):
        desk = Desk(mode, semantic={"threshold": 0.9, **judge})
        await desk.search(PASSWORD)
        await desk.search(REWORDED)
        assert desk.last.reason == "below_threshold"


@pytest.mark.parametrize("given_by", [PASSWORD, "how can I reset my password"])
async def test_a_retry_is_not_served_what_its_session_was_just_given(mode, given_by):
    desk = Desk(mode)
    await desk.search(PASSWORD)
    await desk.search(given_by, session="run")
    assert desk.last.outcome == "hit"
    await desk.search(given_by, session="run")
    assert desk.last.outcome == "hit"  # an exact repeat
    assert await desk.search(REWORDED, session="run") == retrieve(REWORDED)
    assert desk.last.reason == "retry"


async def test_a_retry_is_not_served_the_same_items_from_another_entry(mode):
    desk = Desk(mode)
    await desk.search(PASSWORD)
    await desk.search("where is the page with the link?", retrieve(PASSWORD)[::-1], session="run")
    await desk.search(REWORDED, session="run")
    assert desk.last.reason == "retry"


async def test_rewordings_sent_together_get_a_result_once():
    desk = Desk("async")
    with desk.cache.session(tenant="acme", user="ann"):  # slow, so that no search steps aside
        slow = partial(asyncio.sleep, 0.5, retrieve(PASSWORD))
        await desk.cache.acall("search", {"query": PASSWORD}, slow)
    desk.settle()
    await asyncio.gather(*(desk.search(q, session="run") for q in (REWORDED, "reset my password")))
    assert sorted(event.outcome for event in desk.events[-2:]) == ["hit", "miss"]


@pytest.mark.parametrize("between", ["time", "searches"])
async def test_a_one_user_program_gets_hits_once_it_has_moved_on(mode, between):
    desk = Desk(mode, tenant="acme", user="ann")

    async def search(query):
        await desk.call("search", {"query": query}, retrieve(query, 1))
        return desk.last.reason

    await search(PASSWORD)
    if between == "time":
        desk.clock.now += retries.RECENT_SECONDS
    else:
        for query in ("delete an account", "refunds", "shipping times", "invoices"):
            await search(query)
    assert await search(REWORDED) == "relevant"
    assert await search("how can I reset my password") == "retry"


async def test_workers_share_items_and_know_each_others_retries(mode, shared_url):
    one, other = (Desk(mode, shared_url, semantic={"model": Counting()}) for _ in range(2))
    with one.cache, other.cache:
        await one.search(PASSWORD, session="run")
        one.settle()
        await other.search(REWORDED)
        assert other.last.reason == "relevant"
        assert other.cache.policy("search").semantic.model.texts == [REWORDED]
        await other.search(REWORDED, session="run")
        assert other.last.reason == "retry"


async def test_a_worker_embeds_the_items_that_another_left_undone(mode, shared_url):
    one, other = Desk(mode, shared_url), Desk(mode, shared_url)
    with one.cache, other.cache:
        one.cache._runtime.semantic.backlog.close()
        await one.search(PASSWORD)
        await other.search(REWORDED)
        assert other.last.reason == "relevant"


async def test_each_item_is_embedded_once_and_off_the_calls_path(mode, monkeypatch):
    release = threading.Event()

    class Held(Counting):
        def embed(self, text):
            assert "\n" not in text or release.wait(20)
            return super().embed(text)

    monkeypatch.setattr(neighbours, "LONE_WAIT", 0.01)
    model = Held()
    desk = Desk(mode, semantic={"model": model}, seed=None)
    for query in (PASSWORD, "refunds", REWORDED):
        await desk.search(query, top_k=5)
    assert desk.last.reason == "items_pending"
    release.set()
    desk.settle()
    assert sorted(text for text in model.texts if "\n" in text) == sorted(
        f"{title}\n{text}" for title, text in PAGES.items()
    )


async def test_items_stay_in_their_scope(mode):
    desk = Desk(mode, policy={"scope": "user"})
    weak = [{"title": "Account help", "text": "Trouble with a password? Ask support."}]
    await desk.search("which pages are there?", retrieve(PASSWORD, 1), user="bob")
    await desk.search(TROUBLE, weak)
    await desk.search(FORGOT)
    assert desk.last.reason == "relevant"  # as if bob's better item were not there
    await desk.search("log in fails, forgot password", tenant="other")
    assert desk.last.reason == "no_neighbour"


async def test_items_count_as_vectors_and_go_with_their_entries(mode, any_store):
    desk = Desk(mode, any_store, max_vectors=7)
    with desk.cache:
        await desk.search(PASSWORD, top_k=3)
        assert len(desk.buckets) == 4
        for number in range(5):
            await desk.search(f"order {number}", [f"page {number} a", f"page {number} b"])
            desk.buckets.settle()
            assert len(desk.buckets) <= 7
        desk.settle()
        desk.cache.purge(tenant="acme")
        assert len(desk.buckets) == desk.cache.stats().records == 0


async def test_items_that_are_embedded_after_a_purge_are_not_shared(mode, shared_url):
    release = threading.Event()

    class Held(Counting):
        def embed(self, text):
            assert "\n" not in text or release.wait(20)
            return super().embed(text)

    desk = Desk(mode, shared_url, semantic={"model": Held()})
    with desk.cache, Cache(shared_url) as operator:
        await desk.search(PASSWORD)
        operator.purge(tenant="acme")
        release.set()
        desk.settle()
        assert operator.stats().records == 0


async def test_a_refreshed_entry_is_checked_by_its_new_items(mode):
    desk = Desk(mode)
    await desk.search("which pages are there?", retrieve(PASSWORD))
    await desk.search(PASSWORD)
    with desk.cache.refresh():
        await desk.search(PASSWORD, [PAGES["Refunds"]])
    await desk.search(REWORDED)
    assert desk.last.reason == "less_relevant"


async def test_a_result_with_no_text_draws_one_warning_and_no_loose_hit(mode, caplog):
    desk = Desk(mode)
    await desk.search(PASSWORD, [101, 102])
    await desk.search(REWORDED, [101, 103])
    assert desk.last.reason == "no_items"
    assert caplog.text.count("found no text") == 1


async def test_shadow_mode_and_audits_compare_items_and_not_scores(mode):
    for options in ({"shadow": True}, {"audit": 1.0}):
        desk = Desk(mode, **options)
        await desk.search(PASSWORD)
        assert await desk.search(REWORDED) == retrieve(REWORDED)
        assert desk.last.right is True
        await desk.search("how can I reset my password", retrieve("refund invoice"))
        assert desk.last.right is False


async def test_it_serves_under_a_judge(mode):
    desk = Desk(mode, semantic={"max_error": 0.05})
    await desk.search(PASSWORD)
    await desk.search(REWORDED)
    assert (desk.last.outcome, desk.last.reason) == ("hit", "relevant")


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("judge", [{}, {"max_error": 0.05}])
@pytest.mark.parametrize(
    "nothing",
    [
        [],
        "",
        "No results found.",
        {"type": "search", "query": {"original": "q"}, "web": {"results": []}, "page": 1},
        '{"hits": []}',
        {"query": "q", "results": [], "ms": 3, "page": 1},
    ],
)
async def test_an_empty_result_is_never_served_to_a_rewording(app, search, judge, nothing):
    app.cache.declare("find", ttl=60, semantic=Semantic("q", search=search, **judge))
    await app.call("find", {"q": "how do I reset my router"}, nothing)
    assert await app.call("find", {"q": "how do I reset my router"}) == nothing
    assert await app.call("find", {"q": "How can I reset my router, please?"}, ["page"]) == ["page"]
    assert app.last.reason == "empty_result"


async def test_the_multilingual_model(mode):
    desk = Desk(mode, semantic={"model": "paraphrase-multilingual-MiniLM-L12-v2"})
    page = ["重置密码：如果忘记了密码，无法登录，请在登录页面申请重置链接。" * 8]
    await desk.search("退款要多久到账", ["退款会在三个工作日内退回原来的银行卡。"])
    await desk.search("怎么重置密码", page)
    assert await desk.search("密码忘记了，登录不了，应该怎么办", ["other"]) == page


def test_the_config_file(tmp_path):
    path = tmp_path / "semcache.toml"
    path.write_text(
        '[tools.find]\nttl = 60\nlimit = "k"\n'
        'semantic = { fields = "q", search = true, items = "hits.body" }\n'
    )
    policy = Cache.from_config(path).policy("find")
    assert policy.limit == "k"
    assert policy.semantic == Semantic("q", search=True, items="hits.body")


@pytest.mark.parametrize(
    ("fields", "settings"), [(("a", "b"), {"search": True}), (("a",), {"items": "hits"})]
)
def test_settings_that_make_no_sense_are_refused(fields, settings):
    with pytest.raises(ConfigError, match="search"):
        Semantic(*fields, **settings)
