import json

from typer.testing import CliRunner

from semcache.cli.main import app
from semcache.evaluation.compare import recording
from tests.cli.commands import semcache


def test_it_sets_exact_beside_semantic_hits_on_real_searches(tmp_path, monkeypatch):
    record = recording.record

    def shortened(folder):
        """The searches for one module's functions, as the whole trace takes a minute."""
        trace, config = record(folder)
        lines = trace.read_text("utf-8").splitlines()
        kept = [line for line in lines if json.loads(line)["relevant"][0].startswith("json.")]
        trace.write_text("\n".join(kept), "utf-8")
        return trace, config

    monkeypatch.setattr(recording, "record", shortened)
    done = CliRunner().invoke(app, ["compare", "--output", str(tmp_path), "--json"])
    printed = json.loads(done.stdout)
    exact, semantic = printed["modes"]["exact"], printed["modes"]["semantic"]
    assert semantic["hits"] > exact["hits"] and semantic["worse"] < semantic["semantic_hits"]
    assert printed["seconds_saved"]["semantic"] > printed["seconds_saved"]["exact"]
    assert "<img" in (tmp_path / "report.html").read_text("utf-8")


def test_it_replaces_no_file_unasked(tmp_path):
    (tmp_path / "semcache.toml").write_text("mine")
    done = semcache("compare", "--output", tmp_path)
    assert (done.returncode, "--force" in done.stderr) == (2, True)
    assert (tmp_path / "semcache.toml").read_text() == "mine"
