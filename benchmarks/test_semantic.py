"""A semantic hit on text that is new, among 1,000 entries, beside the peers."""

import pytest
from sentence_transformers import SentenceTransformer

from benchmarks import peers
from benchmarks.index_texts import queries
from semcache import Cache, Semantic

PAIRS = queries(1000)
TRAINING = queries(2500)[1000:]
ROUNDS = 600


@pytest.fixture(scope="module")
def model():
    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def measure(benchmark, ask):
    """Each round asks a rewording that no table has seen. Gives the share of hits."""
    fresh, answers = iter(PAIRS), []

    def once(text, rewording):
        answers.append((ask(rewording), text))

    benchmark.pedantic(once, setup=lambda: (next(fresh), {}), rounds=ROUNDS, warmup_rounds=50)
    hits = [answer == text for answer, text in answers if isinstance(answer, str)]
    benchmark.extra_info.update(calls=len(answers), hits=len(hits), wrong=hits.count(False))
    return len(hits) / len(answers)


@pytest.mark.benchmark(group="semantic hit")
@pytest.mark.parametrize("judge", [{}, {"max_error": 0.05}], ids=["guard", "judge"])
def test_semcache(benchmark, judge):
    cache = Cache(tenant="acme", user="u42", seed=0)
    cache.declare("ask", ttl=3600, semantic=Semantic("text", **judge), cache_if=bool)

    def ask(text, result=None):
        return cache.call("ask", {"text": text}, lambda: result)

    with cache.session(user="earlier"):  # so that the judge has a model to run
        for text, rewording in TRAINING if judge else ():
            ask(text, text), ask(rewording, text)
    with cache.session():
        for text, _ in PAIRS:
            ask(text, text)
        benchmark.extra_info["judge"] = repr(cache.judges())
        assert measure(benchmark, ask) > 0.5, "the median is no longer that of a hit"


@pytest.mark.benchmark(group="semantic hit")
def test_sentence_transformer_encode(benchmark, model):
    measure(benchmark, model.encode)


@pytest.mark.benchmark(group="semantic hit")
def test_gptcache(benchmark, model, tmp_path):
    put, get = peers.with_gptcache(model, tmp_path)
    for text, _ in PAIRS:
        put(text, text)
    assert measure(benchmark, get) > 0.5
