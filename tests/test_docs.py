"""The manual's code runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
FENCE = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)


def blocks(page):
    return FENCE.findall(page.read_text(encoding="utf-8"))


def page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if "python" in dict(blocks(p))], ids=page_id)
def test_the_code_runs(page, tmp_path):
    """A page's Python blocks run as one program, beside the files of its titled blocks."""
    for info, text in blocks(page):
        if title := re.search(r'title="(.+)"', info):
            (tmp_path / title[1]).write_text(text, encoding="utf-8")
    program = tmp_path / "page.py"
    program.write_text("\n".join(text for info, text in blocks(page) if info == "python"), "utf-8")
    done = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.+)$", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
