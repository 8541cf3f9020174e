import pytest

from semcache import Cache, Semantic
from semcache.evaluation.explain import explain
from tests.semantic.search_support import PASSWORD, REWORDED, retrieve

REORDERED = "postgres index bloat vacuum", "vacuum bloat postgres index"


@pytest.mark.parametrize(
    ("a", "b", "hit", "advice"),
    [
        (*REORDERED, False, "keywords = true would make it a hit"),
        ("restart the pg cluster", "restart the postgres cluster", False, '[["pg", "postgres"]]'),
        ("revenue in 2024", "revenue in 2025", False, "No setting would help"),
        ("", "cats", False, "No setting would help"),
        (
            "cheap hotels in Rome",
            "find inexpensive hotels in Rome",
            True,
            "match this tool exactly",
        ),
    ],
)
def test_it_agrees_with_a_cache_and_names_the_setting(a, b, hit, advice):
    found = explain(a, b, Semantic("q"))
    cache = Cache(tenant="t", user="u")
    cache.declare("search", ttl=60, semantic=Semantic("q"))
    cache.call("search", {"q": a}, lambda: a)
    assert found.hit == hit == (cache.call("search", {"q": b}, lambda: b) == a)
    assert advice in " ".join(found.advice)


def test_the_threshold_that_it_names_gives_a_hit():
    a, b = "password reset steps", "steps password reset"
    advice = explain(a, b, Semantic("q", threshold=0.999)).advice[0]
    assert explain(a, b, Semantic("q", threshold=float(advice.split()[2]))).hit


@pytest.mark.parametrize(("score", "outcome"), [(1.0, "passed"), (0.0, "refused")])
def test_each_stage_has_its_verdict(score, outcome):
    settings = Semantic("q", threshold=0.5, verifier=lambda a, b: score)
    found = explain("hotels in Rome", "quiet hotels in Rome", settings)
    assert [stage.outcome for stage in found.stages] == [
        "refused",
        "passed",
        "unsure",
        outcome,
        "off",
    ]


@pytest.mark.parametrize(
    ("other", "result", "reason", "outcome"),
    [
        (REWORDED, None, "result_needed", "unsure"),
        (REWORDED, retrieve(PASSWORD), "relevant", "passed"),
        ("reset my router password", retrieve(PASSWORD), "look_alike", "refused"),
        ("how can I reset my password", None, "similar", "not asked"),
        ("how can I reset my password", [], "empty_result", "refused"),
    ],
)
def test_search_mode_looks_at_the_result(other, result, reason, outcome):
    found = explain(PASSWORD, other, Semantic("q", search=True), result)
    assert (found.reason, found.hit) == (reason, reason in ("relevant", "similar"))
    assert {stage.name: stage.outcome for stage in found.stages}["search"] == outcome
