"""Hits that are found by their terms, and misses that embed beside their tool."""

import random
import threading

import pytest

from benchmarks.fixtures.queries import queries
from semcache import Semantic
from semcache.driver import SYNC, run
from semcache.semantic.index import buckets, feeds
from semcache.semantic.matcher import Matcher
from semcache.semantic.models.onnx_embedder import OnnxEmbedder
from semcache.semantic.stages import check_pair
from tests.semantic.tier_support import Worker, caller, settled

FIRST = "flights from Boston to Denver"
POLITE = f"{FIRST}, please"
REORDERED, REVERSED = "flights to Denver from Boston", "flights from Denver to Boston"


def real(store=None, **settings):
    return Worker(store, semantic={"model": None, "guard": True, **settings}, store_timeout=10)


@pytest.fixture
def embedded(monkeypatch):
    """The texts that the default model is given from now on."""
    Matcher(Semantic("q"))
    texts, embed = [], OnnxEmbedder.embed
    monkeypatch.setattr(
        OnnxEmbedder, "embed", lambda self, text: texts.append(text) or embed(self, text)
    )
    return texts


async def test_a_hit_embeds_only_if_the_model_would_see_another_text(mode, embedded):
    worker = real()
    find = caller(worker, mode == "async")
    await find(FIRST)
    assert (await find(POLITE), worker.last.similarity, len(embedded)) == (FIRST, 1.0, 1)
    assert (await find(REORDERED), len(embedded)) == (FIRST, 2)
    assert 0.92 < worker.last.similarity < 1


def test_a_raised_threshold_binds_texts_with_the_same_terms():
    worker = real(threshold=0.9999)
    worker.find(FIRST)
    assert worker.find(POLITE) == FIRST
    assert (worker.find(REORDERED), worker.last.reason) == (REORDERED, "below_threshold")


@pytest.mark.parametrize("threshold", [0.92, 0.98])
def test_it_serves_exactly_what_the_matcher_accepts_of_embedded_texts(threshold):
    texts = [text for pair in queries(40) for text in pair]
    texts += ["怎么重置密码", "请问如何重置密码呢", "สภาพอากาศ ☃", "สภาพอากาศ ☃?"]
    random.Random(0).shuffle(texts)
    worker, matcher = real(threshold=threshold), Matcher(Semantic("q", threshold=threshold))
    stored, hits = {}, 0
    for text in texts:
        embedding = matcher.embed(text)
        accepted = [
            other
            for other, vector in (stored.items() if embedding else ())
            if run(check_pair(SYNC, matcher, (text,), (other,), embedding.vector @ vector)).accept
        ]
        assert worker.find(text) in (accepted or [text])
        hits += bool(accepted)
        if embedding and not accepted:
            stored[text] = embedding.vector
    assert hits > 15


async def test_a_certain_miss_embeds_while_its_tool_runs_and_still_says_why(mode):
    running, embedding = threading.Event(), threading.Event()

    def embed(text):
        if text.endswith("Boston"):
            embedding.set()
            assert running.wait(30)
        return [1.0, 0.0]

    def tool():
        running.set()
        return embedding.wait(30)

    worker = real(model=embed)
    worker.find(FIRST, seconds=0.002)
    source = worker.last.key
    if mode == "async":
        assert await worker.cache.acall("find", {"q": REVERSED}, tool) is True
    else:
        assert worker.cache.call("find", {"q": REVERSED}, tool) is True
    assert (worker.last.similarity, worker.last.source) == (1.0, source)
    assert "refused" in worker.last.explanation


def test_an_embedder_that_fails_beside_the_tool_costs_only_the_neighbour():
    def embed(text):
        raise OSError("down")

    embed.fingerprint = "broken"
    worker = real(model=embed)
    assert (worker.find(FIRST), worker.last.reason) == (FIRST, "semantic_error")
    assert (worker.find(FIRST), worker.last.tier, len(worker.buckets)) == (FIRST, "exact", 0)


def test_a_match_by_terms_can_be_reported_wrong():
    worker = real()
    worker.find(FIRST), worker.find(POLITE)
    worker.cache.report_wrong(worker.last)
    worker.find(FIRST)
    assert (worker.find(POLITE), worker.last.reason) == (POLITE, "reported_wrong")


@pytest.mark.parametrize("scope", ["user", "tenant", "public"])
def test_terms_find_nothing_of_another_tenant_or_after_a_purge(scope):
    worker = Worker(semantic={"model": None, "guard": True}, policy={"scope": scope})
    worker.find(FIRST)
    with worker.cache.session(tenant="other", user="ann"):
        assert (worker.find(POLITE), worker.last.source) == (POLITE, None)
    worker.cache.purge(tenant="acme")
    assert [len(bucket.by_terms) for bucket in worker.buckets._buckets.values()] == [1]


def test_vectors_take_over_where_many_neighbours_have_the_same_terms(monkeypatch):
    monkeypatch.setattr(buckets, "MOST_WITH_TERMS", 1)
    worker = real()
    worker.find(FIRST), worker.find(REVERSED)
    assert (worker.find(POLITE), worker.find(f"{REVERSED}, please")) == (FIRST, REVERSED)


def test_a_new_worker_hits_by_terms(shared_url, embedded):
    first, second = real(shared_url), real(shared_url)
    with first.cache, second.cache:
        first.find(FIRST)
        assert (second.find(POLITE), len(embedded)) == (FIRST, 1)


def test_records_with_the_terms_of_other_rules_hit_at_once_and_by_terms_later(
    shared_url, monkeypatch, embedded
):
    first, second = real(shared_url), real(shared_url)
    record = feeds.NeighbourRecord
    with first.cache, second.cache:
        with monkeypatch.context() as patch:
            other = {"terms": 12345, "rules": b"other"}
            patch.setattr(feeds, "NeighbourRecord", lambda **fields: record(**fields | other))
            first.find(FIRST)
        assert second.find(POLITE) == FIRST
        settled(second)
        embedded.clear()
        assert (second.find(f"please, {FIRST}"), embedded) == (FIRST, [])
