import json
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from semcache import Semantic, SemcacheError
from semcache.cli.main import app
from semcache.declaring.config import load_config
from semcache.semantic.judge import saving
from semcache.semantic.matcher import Matcher

pytestmark = pytest.mark.usefixtures("shared_embeddings")

CONFIG = """\
# Our tools
[tools.search]
ttl = 60  # a minute
semantic = { fields = ["query"], threshold = 0.92 }  # to be calibrated

[tools.ask]
ttl = 60

[tools.ask.semantic]
fields = ["question"]
threshold = 0.95  # a guess
"""
SAME = [(f"status of order {n}", f"please, the status of order {n}", 1) for n in range(100, 170)]
DIFFERENT = [(f"status of order {n}", f"status of order {n + 1}", 0) for n in range(100, 110)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("semcache.toml").write_text(CONFIG)
    save(SAME + DIFFERENT)


def save(rows, *tools):
    rows = [(*row, tool) for tool in tools or [""] for row in rows]
    lines = (json.dumps(dict(zip(("a", "b", "same", "tool"), row, strict=True))) for row in rows)
    Path("pairs.jsonl").write_text("\n".join(lines))


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def test_json_has_the_guarded_sweep_at_the_top_even_with_several_tools():
    save(SAME + DIFFERENT, "search", "ask")
    found = json.loads(run("calibrate pairs.jsonl --json").stdout)
    assert len(found["sweep"]) == 30
    assert found["recommended"] in found["sweep"]
    assert (found["recommended"]["right"], found["recommended"]["wrong"]) == (140, 0)
    assert found["modes"]["cosine"]["sweep"][0]["wrong"] > 10
    assert found["tools"]["ask"]["recommended"]["right"] == 70


def test_prints_advice_with_its_limits_and_writes_a_report():
    save(SAME + DIFFERENT, "[red]x", "\x1b[2J")
    output = run("calibrate pairs.jsonl --report out.html").stdout
    for words in ("Keep the threshold of 0.92", "pairs like those given", "on a trace", "[red]x"):
        assert words in output
    assert "\x1b" not in output
    assert "Worst false hits" in Path("out.html").read_text("utf-8")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_write_changes_only_the_results_and_then_check_passes(newline):
    Path("semcache.toml").write_text(CONFIG, newline=newline)
    save(SAME + DIFFERENT, "search", "ask", "unknown")
    found = json.loads(run("calibrate pairs.jsonl --write semcache.toml --json").stdout)
    text = Path("semcache.toml").read_bytes().decode()
    assert all(line.partition("#")[2] in text for line in CONFIG.splitlines())
    assert text.count("\n") == text.count(newline)
    assert list(tomllib.loads(text)["tools"]) == ["search", "ask"]
    for name, policy in load_config("semcache.toml").tools.items():
        assert policy.semantic.threshold == found["tools"][name]["recommended"]["threshold"]
        assert policy.semantic.calibrated_on == Matcher(Semantic("q")).model_signature
    assert run("calibrate pairs.jsonl --check").exit_code == 0


def test_write_leaves_the_file_alone_when_nothing_qualifies():
    result = run("calibrate pairs.jsonl --tool ask --max-error 0.001 --write semcache.toml")
    assert "No threshold qualifies" in result.stdout
    assert Path("semcache.toml").read_text() == CONFIG


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (SAME[:40] + [(a, b, 0) for a, b, _ in SAME[40:]], "does not meet"),
        (SAME[:5] + DIFFERENT, "too few hits"),
    ],
)
def test_check_fails_unless_the_budget_is_shown_to_hold(rows, message):
    save(rows)
    result = run("calibrate pairs.jsonl --check --tool ask")
    assert result.exit_code == 1
    assert "The threshold 0.95" in result.stdout and message in result.stdout
    result = run("calibrate pairs.jsonl --check --threshold 0.855 --json")
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (1, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--write semcache.toml", "add a tool column or --tool with 'search' or 'ask'"),
        ("--write semcache.toml --tool serch", "no semantic tool named 'serch'"),
        ("--write absent.toml", "can't read absent.toml"),
        ("--write semcache.toml --check", "use one"),
        ("--report pairs.jsonl", "would overwrite"),
        ("--verifier llm", "verifier"),
        ("--max-error 5", "max_error"),
        ("--model ./absent", "there is no folder"),
    ],
)
def test_refuses_with_the_cause(options, message):
    with pytest.raises(SemcacheError, match=message):
        run(f"calibrate pairs.jsonl {options}")


def test_saves_a_judge_that_a_cache_can_start_from():
    save(SAME + [(a, b.replace("status", "price"), 0) for a, b, _ in SAME])
    assert run("calibrate pairs.jsonl --save-judge search.judge").exit_code == 0
    saved = saving.read("search.judge")
    assert saved.labels > 70


def test_a_fetched_folder_serves_as_the_same_model():
    run("models --fetch default --into offline")
    found = json.loads(run("calibrate pairs.jsonl --model offline --json").stdout)
    assert found["fingerprint"] == Matcher(Semantic("q")).model_signature
    listed = json.loads(run("models --json").stdout)["models"]
    assert {model["role"] for model in listed if model["default"]} == {"embedder", "verifier"}
    with pytest.raises(SemcacheError, match="holds other files"):
        run("models --into .")
    with pytest.raises(SemcacheError, match="did you mean 'default'"):
        run("models --fetch defualt")
