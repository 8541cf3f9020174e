"""Replay and calibration on the traffic of a search tool."""

import json

import pytest

from semcache import ConfigError, InputError
from semcache.evaluation.calibrate import calibrate, calibrate_trace
from semcache.evaluation.calibrate.pairs import is_trace
from semcache.evaluation.replay import replay
from semcache.evaluation.replay import summary as replay_summary
from semcache.evaluation.replay.labels import is_useful
from semcache.evaluation.traces.records import Record
from semcache.semantic.settings import Semantic
from tests.cli.commands import semcache
from tests.semantic.search_support import PASSWORD, REWORDED

POLITE = "how can I reset my password, please"
RESET = {"id": "reset", "text": "If you forgot your password and can't log in, request a link."}
HELP = {"id": "help", "text": "Ask support about a password or an account."}
REFUNDS = {"id": "refunds", "text": "Return an item to get your money back."}
SEARCH = '[tools.search]\nttl = 60\nsemantic = { fields = ["query"], search = true }\n'
GUARD = SEARCH.replace(", search = true", "")


def call(query, pages, number=0, **more):
    result = [page | {"score": len(query) / 100} for page in pages]
    return {"tool": "search", "args": {"query": query, "shelf": number}, "result": result, **more}


@pytest.fixture
def save(tmp_path):
    def save(calls, config=SEARCH):
        lines = (json.dumps({"session": number, **each}) for number, each in enumerate(calls))
        (tmp_path / "calls.jsonl").write_text("\n".join(lines))
        (tmp_path / "semcache.toml").write_text(config)
        return tmp_path / "calls.jsonl", tmp_path / "semcache.toml"

    return save


def test_labels_give_worse_and_better_hits_in_each_mode(save):
    calls = [
        call(PASSWORD, [RESET, HELP], relevant=["reset"]),
        call(REWORDED, [HELP, REFUNDS], relevant=["reset"]),
        call(POLITE, [REFUNDS, RESET], relevant=["refunds"]),
        call(POLITE, [REFUNDS, RESET], relevant=["refunds"]),
    ]
    outcome = replay(*save(calls), baselines=True)
    printed = outcome.as_dict()
    semantic, exact = printed["modes"]["semantic"], printed["modes"]["exact"]
    assert (semantic["hits"], semantic["worse"], semantic["better"]) == (3, 2, 1)
    assert (semantic["useful"], semantic["useful_uncached"]) == (0.5, 0.75)
    assert (exact["hits"], exact["worse"], exact["better"], exact["useful"]) == (1, 0, 0, 0.75)
    assert printed["baselines"]["guard"]["hits"] == 2
    modes = [row[1] for row in replay_summary.rows(outcome) + replay_summary.totals(outcome)]
    assert modes == ["exact", "search (configured)", "guard", "cosine 0.92", "cosine 0.80"]


@pytest.mark.parametrize(
    ("result", "labels", "useful"),
    [
        ([{"doc_id": 7, "text": "a"}], {"relevant": ("7",)}, True),
        ([{"rank": 7, "text": "a"}], {"relevant": ("7",)}, False),
        ('{"hits": [{"id": "a-1"}]}', {"relevant": ("a-1",)}, True),
        ("[a-1] One.\n\n[b-2] Two.", {"relevant": ("b-2",)}, True),
        ({"content": "[a-1] One.", "result": "[a-1] One."}, {"relevant": ("a-1",)}, True),
        ("It is in OSLO.", {"answer": "Oslo"}, True),
        ("An Osloite", {"answer": "Oslo"}, False),
        ({"query": "Oslo", "results": []}, {"answer": "Oslo"}, False),
        ("Yes, it is.", {"answer": "yes"}, False),
    ],
)
def test_what_is_useful(result, labels, useful):
    assert is_useful(result, Record(1, "search", {}, **labels)) is useful


def test_replay_names_the_setting_when_only_scores_and_order_differ(save):
    calls = [call(PASSWORD, [RESET, HELP]), call(POLITE, [HELP, RESET])]
    outcome = replay(*save(calls, GUARD), baselines=True)
    assert outcome.semantic.total.wrong == 1
    assert "worse" not in outcome.as_dict()["modes"]["semantic"]
    assert any("`search = true`" in line for line in replay_summary.findings(outcome))
    assert (outcome.baselines["search"].total.hits, outcome.baselines["search"].total.wrong) == (
        1,
        0,
    )
    assert replay(*save(calls)).semantic.total.wrong == 0


def test_replay_says_when_the_comparator_cannot_apply(save):
    calls = [
        call(PASSWORD, []) | {"result": RESET["text"]},
        call(POLITE, []) | {"result": "Forgot your password? Ask us for a link."},
    ]
    outcome = replay(*save(calls))
    assert any('same_result="relevance"' in line for line in replay_summary.findings(outcome))
    fair = replay(*save(calls), semantic={"same_result": "relevance"}).semantic.total
    assert (outcome.semantic.total.wrong, fair.hits, fair.wrong) == (1, 1, 0)


@pytest.mark.parametrize(
    ("reply", "policy", "wrong"),
    [
        ({"status_code": 503, "body": "try later"}, "", 0),
        ("Error: rate limit exceeded", "", 0),
        ("busy", "cache_if = { not_matches = 'busy' }", 0),
        ({"status_code": 404, "body": "gone"}, "", 1),
    ],
)
def test_an_error_reply_is_not_taken_for_a_change(save, reply, policy, wrong):
    calls = [
        {"tool": "page", "args": {}, "result": result, "time": 10 * number}
        for number, result in enumerate(["10 euros", reply, "10 euros"])
    ]
    outcome = replay(*save(calls, f"[tools.page]\nttl = 60\n{policy}"))
    assert (outcome.exact.total.wrong, outcome.exact.total.unchecked) == (wrong, 1 - wrong)
    assert not outcome.blame


def traffic(count, loose_is_right):
    """On each shelf a query, a close rewording, and a loose one with a similarity near 0.75."""
    loose = [RESET, HELP] if loose_is_right else [REFUNDS]
    steps = (PASSWORD, [RESET, HELP]), (POLITE, [RESET, HELP]), (REWORDED, loose)
    return [call(query, pages, number) for number in range(count) for query, pages in steps]


@pytest.mark.parametrize("worth_a_process", [1, 200])
def test_each_threshold_counts_what_a_replay_at_it_would(save, worth_a_process, monkeypatch):
    monkeypatch.setattr("semcache.evaluation.calibrate.traffic._WORTH_A_PROCESS", worth_a_process)
    files = save(traffic(3, loose_is_right=False))
    rows = {row.threshold: row for row in calibrate_trace(*files).sweep}
    assert min(rows) < Semantic("q", search=True).threshold and max(rows) == 0.99
    for threshold, expected in ((0.45, (3, 3)), (0.8, (3, 0)), (0.99, (0, 0))):
        played = replay(*files, semantic={"threshold": threshold}).semantic.total
        assert (played.semantic_hits - played.wrong, played.wrong) == expected
        assert (rows[threshold].right, rows[threshold].wrong) == expected


def test_the_threshold_in_force_is_kept_when_others_are_no_better(save):
    result = calibrate_trace(*save(traffic(8, loose_is_right=True)), max_error=0.2)
    assert (result.recommended.threshold, result.recommended.right) == (0.45, 16)
    assert result.overall.advice.startswith("Keep the threshold of 0.45")


@pytest.mark.parametrize(("right", "advice"), [(True, "too few hits"), (False, "hits are wrong")])
def test_it_says_whether_hits_are_too_few_or_too_wrong(save, right, advice):
    result = calibrate_trace(*save(traffic(3, right)))
    assert result.recommended is None
    assert advice in result.overall.advice


def test_one_call_made_many_times_is_little_evidence(save):
    calls = [call(PASSWORD, [RESET]), *[call(POLITE, [RESET])] * 80]
    assert calibrate_trace(*save(calls)).recommended is None


def test_labels_decide_where_every_call_has_them(save):
    calls = [each | {"relevant": ["reset"]} for each in traffic(2, loose_is_right=False)]
    row = calibrate_trace(*save(calls)).sweep[0]
    assert (row.right, row.wrong, row.better) == (4, 0, 2)


def test_labels_that_match_no_result_do_not_make_every_hit_right(save):
    calls = [each | {"relevant": ["pages/reset"]} for each in traffic(1, loose_is_right=False)]
    result = calibrate_trace(*save(calls))
    assert (result.sweep[0].right, result.sweep[0].wrong) == (1, 1)
    assert "labels were not used" in json.dumps(result.to_dict())


def test_several_tools_are_swept_apart_and_together(save):
    calls = traffic(1, True) + [each | {"tool": "other"} for each in traffic(1, True)]
    result = calibrate_trace(*save(calls, SEARCH + GUARD.replace("tools.search", "tools.other")))
    assert [group.mode for group in result.tools.values()] == ["search", "guard"]
    together = result.sweep[0]  # only the search tool's comparator overlooks the scores
    assert (together.threshold, together.right, together.wrong) == (0.7, 2, 1)
    json.dumps(result.to_dict(), allow_nan=False)


def test_the_command_writes_checks_and_reports(save, tmp_path):
    trace, config = save(traffic(25, loose_is_right=False))
    budget = "--max-error", "0.25", "--json"
    assert semcache("calibrate", trace, "--check", *budget, cwd=tmp_path).returncode == 1
    done = semcache(
        "calibrate", trace, "--write", config, "--report", "r.html", *budget, cwd=tmp_path
    )
    printed = json.loads(done.stdout)
    assert (printed["source"], printed["recommended"]["wrong"]) == ("trace", 0)
    assert f"threshold = {printed['recommended']['threshold']}" in config.read_text()
    assert (tmp_path / "r.html").read_text().count("data:image/svg") == 3
    done = semcache("calibrate", trace, "--check", *budget[:2], cwd=tmp_path)
    assert (done.returncode, "semcache:" in done.stderr) == (0, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"tool": "t", "args": {"a": 1, "b": 2}, "result": 3}', True),
        ('\ufeff\n[{"role": "user", "content": "hello"}]', True),
        ('{"tool": "t", "a": "x", "b": "y", "same": true}', False),
        ("a,b,same\nx,y,1", False),
        ("", False),
    ],
)
def test_a_trace_is_told_from_pairs_by_its_content(tmp_path, text, expected):
    (tmp_path / "data.jsonl").write_text(text, "utf-8")
    assert is_trace(tmp_path / "data.jsonl") is expected


def test_what_cannot_be_calibrated_is_refused_with_the_cause(save):
    with pytest.raises(InputError, match="on a trace"):
        calibrate([("a", "b", True)], Semantic("q", search=True))
    with pytest.raises(InputError, match="no call to 'search'"):
        calibrate_trace(*save([{"tool": "other", "args": {}, "result": 1}]))
    with pytest.raises(ConfigError, match="did you mean 'search'"):
        calibrate_trace(*save(traffic(1, True)), tool="serch")
