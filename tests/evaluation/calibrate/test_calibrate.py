import json
from pathlib import Path

import pytest

from semcache import Cache, ConfigError, InputError, Semantic
from semcache.evaluation.calibrate import calibrate
from semcache.evaluation.calibrate.pairs import Pair, read_pairs
from semcache.evaluation.calibrate.report import write_report
from tests.semantic.tier_support import Angles

pytestmark = pytest.mark.usefixtures("shared_embeddings")

DEVELOPMENT = Path(__file__).parents[3] / "calibration" / "development.jsonl"
COSINE = Semantic("q", model=Angles(), guard=False)


def apart(degrees, same, count, tool="", kind=""):
    return [Pair(f"t{n} 0", f"t{n} {degrees}", same, tool, kind) for n in range(count)]


def at(sweep, threshold):
    return next(row for row in sweep if row.threshold == threshold)


@pytest.mark.parametrize("guard", [True, False])
def test_counts_what_a_real_cache_serves(guard):
    pairs = read_pairs(DEVELOPMENT)[0][::8]
    settings = Semantic("q", threshold=0.85, guard=guard)
    served = []
    with Cache(tenant="t", user="u") as cache:
        cache.declare("find", ttl=600, semantic=settings)
        for number, pair in enumerate(pairs):
            cache.call("find", {"q": pair.a, "bucket": number}, lambda: "first")
            if cache.call("find", {"q": pair.b, "bucket": number}, lambda: "second") == "first":
                served.append(pair.same)
    row = at(calibrate(pairs, settings).sweep, 0.85)
    assert (row.right, row.wrong) == (served.count(True), served.count(False))
    assert row.right > 10


def test_recommends_the_most_right_hits_within_the_budget():
    # The cosines of 10, 30 and 40 degrees are 0.985, 0.866 and 0.766.
    pairs = apart(10, True, 100) + apart(30, True, 100) + apart(40, True, 9) + apart(40, False, 50)
    result = calibrate(pairs, COSINE)
    assert [row.threshold for row in result.sweep] == [step / 100 for step in range(70, 100)]
    best = result.recommended
    assert (best.threshold, best.right, best.wrong) == (0.86, 200, 0)
    assert best.bound <= 0.05 < at(result.sweep, 0.76).bound
    assert {miss.reason for miss in result.overall.misses} == {"below_threshold"}


def test_of_thresholds_that_tie_the_one_in_force_or_the_nearest_is_chosen():
    pairs = apart(30, True, 200) + apart(80, False, 9)  # all that are 0.86 or lower tie
    for in_force, chosen in ((0.815, 0.815), (0.95, 0.86)):
        settings = COSINE.model_copy(update={"threshold": in_force})
        assert calibrate(pairs, settings).recommended.threshold == chosen


def test_that_many_more_pairs_are_enough():
    few = calibrate(apart(10, True, 20) + apart(80, False, 20), COSINE)
    assert few.recommended is None
    assert "More pairs could help" in few.overall.advice
    each = 20 + few.to_dict()["more_pairs"] // 2
    assert each < 70
    assert calibrate(apart(10, True, each) + apart(80, False, each), COSINE).recommended


@pytest.mark.parametrize(
    ("pairs", "advice"),
    [
        (apart(10, True, 200) + apart(10, False, 50), "More pairs are unlikely to help"),
        (apart(20, True, 80) + apart(20, False, 20) + apart(1, True, 2), "20 of 102 hits wrong"),
        (apart(80, True, 5) + apart(80, False, 5), "no same pair hits"),
        (apart(10, True, 200), "no pair is labelled as different"),
    ],
)
def test_says_why_no_threshold_qualifies(pairs, advice):
    result = calibrate(pairs, COSINE)
    assert result.recommended is None
    assert advice in result.overall.advice


def test_each_tool_has_its_own_settings_and_result():
    pairs = [
        *(apart(10, True, 150, "x") + apart(30, False, 50, "x")),
        *(apart(30, True, 150, "y") + apart(30, False, 50, "y")),
    ]
    refusing = Semantic("q", model=Angles(), guard=False, verifier=lambda a, b: False)
    result = calibrate(pairs, {"x": COSINE, "y": refusing}).to_dict()
    assert result["tools"]["x"]["recommended"]["threshold"] == 0.92
    assert result["tools"]["y"]["recommended"] is None
    assert list(result["tools"]["y"]["modes"]) == ["cosine", "guard", "verifier"]
    assert (result["mode"], result["sweep"][0]["right"]) == ("configured", 150)
    json.dumps(result, allow_nan=False)


def test_doubtful_pairs_are_counted_and_noted():
    twice = [("t 0", "t 1", True), ("t 1", "t 0", True), ("t 0", "t 1", False)]
    result = calibrate([*twice, ("t 0", "t 0", True), ("t 0", "t x", True)], COSINE)
    assert (result.sweep[0].right, result.sweep[0].wrong) == (3, 1)
    causes = ("seen before", "opposite label", "identical", "unknown to it")
    assert all(cause in note for cause, note in zip(causes, result.notes, strict=True))


def test_bad_arguments_are_named():
    with pytest.raises(ConfigError, match="max_error"):
        calibrate(apart(10, True, 1), COSINE, max_error=5)
    with pytest.raises(InputError, match="pair 1"):
        calibrate([("a", "b", "no")], COSINE)


def test_the_report_stands_alone_and_keeps_text_as_text(tmp_path):
    tag = "<script>alert('$x^$')</script>"
    pairs = [Pair(f"t 0 {tag}", f"t {n} {tag}", n > 9, tag, tag) for n in (5, 60)]
    write_report(calibrate(pairs, COSINE), tmp_path / "report.html", tag)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;") >= 7
    assert page.count("src=") == page.count('src="data:image/svg') == 4
