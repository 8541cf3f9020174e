"""Reading the manual's blocks, and following its tutorial as a user would."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
FENCE = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)


def blocks(page):
    return FENCE.findall(page.read_text(encoding="utf-8"))


def save_files(page, folder):
    for info, text in blocks(page):
        if title := re.search(r'title="(.+)"', info):
            (folder / title[1]).write_text(text, encoding="utf-8")


def follow_tutorial(programs, folder):
    """Run its commands with the `python` and `semcache` in `programs`, and check what it shows."""
    save_files(TUTORIAL, folder)
    env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "120"}
    for info, text in blocks(TUTORIAL):
        if info == "sh":
            command = ["bash", "-ec", text]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            # A warning would alarm a reader. The hub's client may ask for a token, though.
            assert not re.search(r"^semcache: (?!.*HF_TOKEN)", done.stderr, re.M), done.stderr
        elif info == "toml":
            assert tomllib.loads(text) == tomllib.loads((folder / "semcache.toml").read_text())
        elif info == "text":
            for line in text.splitlines():
                assert _shows(done.stdout, line), f"{line}\nis not in\n{done.stdout}"
    assert "<img" in (folder / "report.html").read_text("utf-8")


def _shows(output, line):
    """Return True if the output has this line, give or take what another processor may change."""
    parts = re.split(r"(\d+(?:\.\d+)?)", " ".join(line.split()))
    pattern = r"([\d.]+)".join(map(re.escape, parts[::2]))
    shown = list(zip(map(float, parts[1::2]), parts[2::2], strict=True))
    return any(
        all(
            abs(float(got) - number) <= _leeway(number, after)
            for got, (number, after) in zip(found.groups(), shown, strict=True)
        )
        for found in re.finditer(pattern, " ".join(output.split()))
    )


def _leeway(number, after):
    """The int8 model moves counts by a few. Zeros and thresholds must be exact."""
    if after.startswith("%"):
        return 3
    return 0 if number < 1 else min(15, 2 + number / 10)
