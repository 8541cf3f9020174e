"""The shipped sets, through the real models. These are the floors that a release must keep."""

from pathlib import Path

import pytest

from semcache import Semantic
from semcache.evaluation.calibrate import calibrate

pytestmark = pytest.mark.usefixtures("shared_embeddings")

SETS = Path(__file__).parents[3] / "calibration"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "least_same", "most_look_alikes"),
    [({}, 0.60, 0.02), ({"threshold": 0.80, "verifier": "nli"}, 0.80, 0.015)],
    ids=["default", "verifier"],
)
def test_the_blind_set(settings, least_same, most_look_alikes):
    result = calibrate(SETS / "blind.jsonl", Semantic("q", **settings))
    row = result.overall.check.row
    assert row.right >= least_same * row.same
    assert row.wrong <= most_look_alikes * row.different
    assert not result.notes


@pytest.mark.parametrize("name", ["keywords", "keywords-unseen"])
def test_the_keyword_sets(name):
    row = calibrate(SETS / f"{name}.jsonl", Semantic("q", keywords=True)).overall.check.row
    assert row.right >= 0.9 * row.same
    assert row.wrong == 0
