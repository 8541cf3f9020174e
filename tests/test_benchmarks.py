"""Each benchmark runs in the documented way, and none depends on the tests."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {path: path.read_text("utf-8") for path in sorted(ROOT.glob("benchmarks/**/*.py"))}
SCRIPTS = [f"{path.parent.name}.{path.stem}" for path in SOURCES if '"__main__"' in SOURCES[path]]


def mentions(folder, source):
    """Return True if the source names the folder in an import, a module's name or a path."""
    return bool(
        re.search(rf"""(import|from) {folder}\b|\b{folder}[./]\w|["']{folder}["']""", source)
    )


def test_no_benchmark_uses_the_tests():
    assert [path for path, text in SOURCES.items() if mentions("(tests|pytest)", text)] == []


def test_the_package_uses_neither():
    sources = {path: path.read_text("utf-8") for path in ROOT.glob("semcache/**/*.py")}
    assert [path for path, text in sources.items() if mentions("benchmarks", text)] == []


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_has_help_and_a_page_that_cites_it(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(f"benchmarks.{script}", run_name="__main__")
    assert f"usage: python -m benchmarks.{script}" in capsys.readouterr().out
    assert any(script in page.read_text("utf-8") for page in ROOT.glob("docs/evidence/*.md"))
