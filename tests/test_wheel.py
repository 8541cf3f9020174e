"""The built wheel works with no extras, outside the checkout."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.manual import follow_tutorial

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_wheel(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # the wheel, from the sdist
    venv.create(tmp_path / "env")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
    semcache = tmp_path / "env/bin/semcache"
    run(*pip, "install", "--no-compile", *tmp_path.glob("dist/*.whl"))
    installed = {package["name"] for package in json.loads(run(*pip, "list", "--format=json"))}
    assert "semcache-tools" in installed
    assert "torch" not in installed

    assert json.loads(run(semcache, "demo", "--json"))["total"]["semantic_hits"] == 1

    trace, config = ROOT / "examples/trace.jsonl", ROOT / "examples/semcache.toml"
    printed = run(semcache, "replay", trace, "--config", config, "--json", "--report", "a.html")
    assert json.loads(printed)["modes"]["semantic"]["semantic_hits"] > 0

    pairs = ROOT / "calibration/development.jsonl"
    printed = run(semcache, "calibrate", pairs, "--json", "--report", "b.html")
    assert json.loads(printed)["recommended"]["right"] > 0
    assert all("<img" in (tmp_path / page).read_text("utf-8") for page in ("a.html", "b.html"))

    (tmp_path / "tutorial").mkdir()
    follow_tutorial(tmp_path / "env/bin", tmp_path / "tutorial")
