"""The demo's search tool, taken from exact matching through calibration to the comparison."""

import contextlib
import re
import sqlite3
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from semcache.cache import Cache
from semcache.declaring.config import load_config
from semcache.errors import ModelError
from semcache.evaluation.calibrate import calibrate_trace
from semcache.evaluation.demo import help_centre
from semcache.evaluation.replay import replay
from semcache.evaluation.replay.player import HitCounts

# Stricter than the default, as one might start on a tool that has not been measured yet.
FIRST_THRESHOLD = 0.8
_CONFIG = f"""
[tools.search_help]
ttl = 1800
scope = "tenant"
semantic = {{ fields = ["query"], search = true, threshold = {FIRST_THRESHOLD} }}
"""


@dataclass
class HitsByStage:
    """The hits on one recording at each stage. All but `exact` include the exact hits."""

    exact: HitCounts
    uncalibrated: HitCounts  # search mode at FIRST_THRESHOLD
    advice: str  # what calibration found
    threshold: float  # the one that it chose, or FIRST_THRESHOLD if none met the budget
    calibrated: HitCounts
    baselines: dict[str, HitCounts]  # the guard and plain cosine, by name


def calibrate_search() -> HitsByStage:
    """Record a day's searches, choose a threshold from them, and replay them in every mode.

    Raises:
        ModelError: The embedding model can't be loaded.
    """
    with tempfile.TemporaryDirectory() as folder:
        trace, config_file = Path(folder, "calls.jsonl"), Path(folder, "semcache.toml")
        _record(trace)
        config_file.write_text(_CONFIG, "utf-8")
        config = load_config(config_file)

        before = replay(trace, config)
        if before.model_error:
            raise ModelError(before.model_error)
        found = calibrate_trace(trace, config).overall
        threshold = found.recommended.threshold if found.recommended else FIRST_THRESHOLD
        after = replay(trace, config, semantic={"threshold": threshold}, baselines=True)
    return HitsByStage(
        exact=before.exact.total,
        uncalibrated=before.semantic.total,
        advice=found.advice,
        threshold=threshold,
        calibrated=after.semantic.total,
        baselines={name: player.total for name, player in after.baselines.items()},
    )


def _record(trace: Path) -> None:
    """Run each search in a conversation of its own. With no policy, every call reaches the tool."""
    with Cache(record=str(trace)) as cache, contextlib.closing(_index()) as index:
        for query in help_centre.searches():
            with cache.session(tenant="acme", user="helpdesk"):
                cache.call("search_help", {"query": query}, partial(_search, index, query))


def _index() -> sqlite3.Connection:
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE help USING fts5(title, text, tokenize = porter)")
    index.executemany("INSERT INTO help VALUES (:title, :text)", help_centre.articles())
    return index


def _search(index: sqlite3.Connection, query: str) -> list[dict[str, str]]:
    """Return the three best articles by BM25."""
    any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
    rows = index.execute("SELECT title, text FROM help(?) ORDER BY rank LIMIT 3", [any_word])
    return [{"title": title, "text": text} for title, text in rows]
