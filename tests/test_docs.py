"""The manual's code runs, its links lead somewhere, and its reference is complete.

The tutorial is followed in test_wheel.py, with the installed package.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import typer

from semcache import Adaptive, Event, Semantic
from semcache.cli.main import app
from semcache.declaring.config import load_config
from semcache.integrations.mcp.settings import Auth, ProxySettings
from semcache.ledger import Account
from semcache.options import Options
from semcache.policy import Policy, ReadIf, ResultPattern
from semcache.reasons import Reason
from semcache.semantic.comparators import SameResult
from tests.manual import FENCE, blocks, save_files

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("[!.]*/README.md")])


def page_id(page):
    return str(page.relative_to(ROOT))


def quoted(*pages):
    """The names that stand in code spans of these pages."""
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in pages)
    spans = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    return set(re.findall(r"[\w-]+", " ".join(spans)))


@pytest.mark.parametrize("page", [p for p in PAGES if "python" in dict(blocks(p))], ids=page_id)
def test_the_code_runs(page, tmp_path):
    """A page's Python blocks run as one program, beside the files of its titled blocks."""
    save_files(page, tmp_path)
    program = tmp_path / "page.py"
    program.write_text("\n".join(text for info, text in blocks(page) if info == "python"), "utf-8")
    done = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```toml" in p.read_text("utf-8")], ids=page_id
)
def test_the_configs_load(page, tmp_path):
    for info, text in blocks(page):
        if info.startswith("toml"):
            (tmp_path / "page.toml").write_text(text, "utf-8")
            ProxySettings.of(load_config(tmp_path / "page.toml").proxy)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.+)$", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_architecture_names_real_files():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    for name in re.findall(r"`([\w/]+(?:\.py|/))`", text):
        assert (ROOT / name).exists() or any((ROOT / "semcache").rglob(name.rstrip("/"))), name


def test_every_setting_is_in_the_reference():
    tables = Options, Policy, Adaptive, ReadIf, ResultPattern, Semantic, SameResult
    names = {name for table in (*tables, ProxySettings, Auth) for name in table.model_fields}
    assert names <= quoted("reference/settings.md")


def test_every_command_and_flag_is_in_the_reference():
    commands = typer.main.get_command(app).commands
    options = [option for each in commands.values() for p in each.params for option in p.opts]
    flags = {option for option in options if option.startswith("--")}
    assert {*commands, *flags} <= quoted("reference/commands.md")


def test_every_field_of_an_event_or_account_is_in_the_reference():
    assert {*Event.__struct_fields__, *Account.__struct_fields__} <= quoted("reference/events.md")


def test_every_reason_is_in_the_reference():
    pages = "reference/events.md", "reference/guard.md", "guides/idempotency.md"
    assert set(get_args(Reason)) - quoted(*pages) == set()
