import json
import subprocess
import sys

import pytest

from semcache.evaluation.replay import replay
from tests.cli.commands import semcache

CONFIG = """
store = "sqlite:///must-not-be-made.db"
[tools.get]
ttl = 60
cost = 0.5
reads = ["orders/{id}"]
[tools.put]
writes = ["orders/{id}"]
[tools.search]
ttl = 60
semantic = { fields = ["q"], same_result = { ignore = ["took"] } }
"""
MARKUP = "<script>alert(1)</script> [/bold]"


def get(result, **more):
    return {"tool": "get", "args": {"id": 7}, "result": result, **more}


def search(q, text, took):
    return {"tool": "search", "args": {"q": q}, "result": {"text": text, "took": took}}


TRACE = [
    get("open"),
    get("open"),
    get("theirs", tenant="globex"),
    {"tool": "put", "args": {"id": "7"}, "error": True},
    get("down", error=True),
    get("closed"),
    get(MARKUP),  # changed with no write: a wrong hit
    get("late", time=60),
    {"tool": "unknown", "args": {}, "result": None},
    search("how do I reset my password", "settings", 1),
    search("How do I reset my password?", "settings", 2),
    search("How do I reset my password", "elsewhere", 3),
]
EXPECTED = {
    "exact": {"reads": 10, "hits": 2, "wrong": 1, "semantic_hits": 0, "semantic_wrong": 0},
    "semantic": {"reads": 10, "hits": 4, "wrong": 2, "semantic_hits": 2, "semantic_wrong": 1},
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "semcache.toml").write_text(CONFIG)
    (tmp_path / "semcache.jsonl").write_text("\n".join(map(json.dumps, TRACE)))
    return tmp_path


def counts(printed):
    modes = json.loads(printed)["modes"]
    return {mode: {key: modes[mode][key] for key in EXPECTED[mode]} for mode in modes}


def test_json_counts_wrong_hits_beside_hits(folder):
    done = semcache("replay", "semcache.jsonl", "--json", cwd=folder)
    assert counts(done.stdout) == EXPECTED
    printed = json.loads(done.stdout)
    assert {(hit["line"], hit["source_line"]) for hit in printed["wrong_hits"]} == {
        (7, 6),
        (12, 10),
    }
    assert printed["undeclared"] == {"unknown": 1}
    assert printed["tools"]["search"]["semantic"]["error_rate"] == 0.5
    assert not (folder / "must-not-be-made.db").exists()


def test_users_text_stays_text_in_the_terminal_and_the_report(folder):
    done = semcache("replay", "semcache.jsonl", "--report", "report.html", cwd=folder)
    assert MARKUP in done.stdout
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert page.count("data:image/svg+xml") == 3


def test_a_console_that_lacks_the_users_characters(folder):
    (folder / "call.jsonl").write_text('{"tool": "天气", "args": {}, "result": 1}', "utf-8")
    done = semcache("replay", "call.jsonl", cwd=folder, env={"PYTHONIOENCODING": "ascii"})
    assert r"\u5929\u6c14" in done.stdout


def test_nan_in_a_result_equals_itself_and_the_output_stays_json(folder):
    line = '{"tool": "get", "args": {"id": 1}, "result": [NaN, %d]}\n'
    (folder / "nan.jsonl").write_text(line % 1 + line % 1 + line % 2)
    (folder / "nan.toml").write_text("tools.get.ttl = 60")
    done = semcache("replay", "nan.jsonl", "--config", "nan.toml", "--json", cwd=folder)
    printed = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (printed["modes"]["exact"]["hits"], printed["modes"]["exact"]["wrong"]) == (2, 1)


@pytest.mark.parametrize(("seconds", "pays"), [(0, False), (1000, True)])
def test_payoff_and_projection(folder, seconds, pays):
    outcome = replay(
        folder / "semcache.jsonl",
        folder / "semcache.toml",
        latency={"*": seconds},
        yearly_calls=1200,
    )
    found, year = outcome.payoffs["search"], outcome.projections["semantic"]
    assert (found.extra_right_hits, found.extra_wrong_hits, found.pays) == (1, 1, pays)
    assert (year.calls_avoided, year.wrong_answers, year.cost_saved) == (400, 200, 100)
    assert year.hours_saved == pytest.approx(400 * seconds / 3600, abs=0.5)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.jsonl"], "can't read missing.jsonl"),
        (["semcache.toml"], "semcache.toml, line 2"),
        (["semcache.jsonl", "--config", "semcache.jsonl"], "line 1"),
        (["semcache.jsonl", "--threshold", "92"], "threshold"),
        (["semcache.jsonl", "--latency", "serch=1"], "did you mean 'search'"),
        (["semcache.jsonl", "--save-judge", "judge.json"], "needs a judge"),
    ],
)
def test_bad_input_gets_a_message(folder, args, message):
    done = semcache("replay", *args, "--json", cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_without_the_model_it_says_so_and_exact_caching_goes_on(folder):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "empty")}
    done = semcache("replay", "semcache.jsonl", "--json", cwd=folder, env=offline)
    assert counts(done.stdout) == dict.fromkeys(EXPECTED, EXPECTED["exact"])
    assert "download" in done.stderr


def test_the_benchmark_over_a_folder(folder):
    table = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.quality.traces", folder], text=True
    )
    assert "| semcache | 10 | 2 (20.0%) | 1 | 4 (40.0%) | 2 | 2 | 1 | 50.0% |" in table
