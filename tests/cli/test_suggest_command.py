import json

from benchmarks.fixtures.worlds import WORLDS, save
from tests.cli.commands import semcache


def test_suggest_then_check_and_nothing_is_overwritten(tmp_path):
    odd = "<script>\x1b[2J"
    calls = [call | {"tool": call["tool"] + odd} for call in WORLDS["tickets"](0).trace(300)]
    save(calls, tmp_path / "t.jsonl")
    command = "suggest", "t.jsonl", "--output", "semcache.toml", "--report", "r.html"
    done = semcache(*command, cwd=tmp_path)
    assert "fitted on the first 200 calls" in done.stdout and "\x1b" not in done.stdout
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script>" not in page and 'class="entity seen"' in page
    assert semcache("check", "t.jsonl", cwd=tmp_path).returncode == 0

    config = tmp_path / "semcache.toml"
    mistyped = config.read_text().replace('reads = ["tickets/', 'reads = ["ticket/')
    config.write_text(mistyped)
    refused = semcache(*command, cwd=tmp_path)
    assert refused.returncode == 2 and "--force" in refused.stderr
    assert config.read_text() == mistyped
    found = semcache("check", cwd=tmp_path)
    assert found.returncode == 1 and "did you mean 'ticket/" in found.stdout

    printed = json.loads(semcache(*command, "--force", "--json", cwd=tmp_path).stdout)
    assert printed["toml"] == config.read_text() and printed["trial"]["total"]["hits"] > 0
