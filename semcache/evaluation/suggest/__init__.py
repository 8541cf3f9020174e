"""Drafts a config from recorded calls: `semcache suggest`.

`fitting` is the heart of it. It asks `kinds` which tools read, `reach` which writes change which
reads, `lifetimes` for each `ttl`, and `paths` for the `reads` and `writes` lines. `testing` replays
the draft, and `writing` turns it into TOML.
"""

import difflib
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path

from semcache.declaring.config import Config as Config
from semcache.declaring.config import load_config
from semcache.errors import ConfigError, InputError
from semcache.evaluation.blame.calls import prepare
from semcache.evaluation.replay.player import HitCounts as HitCounts
from semcache.evaluation.replay.player import play as play
from semcache.evaluation.suggest.doubts import Doubt as Doubt
from semcache.evaluation.suggest.doubts import find_doubts
from semcache.evaluation.suggest.draft import Draft as Draft
from semcache.evaluation.suggest.draft import DraftLine as DraftLine
from semcache.evaluation.suggest.fitting import fit
from semcache.evaluation.suggest.results import Suggestion
from semcache.evaluation.suggest.testing import as_config, holdout, measure_empty_reads
from semcache.evaluation.suggest.writing import to_toml
from semcache.evaluation.traces.files import Paths
from semcache.evaluation.traces.reading import read_calls
from semcache.evaluation.traces.records import Record
from semcache.policy import Policy as Policy
from semcache.support.validation import suggestion
from semcache.support.words import counted as counted

_FITTED = 2 / 3  # of the trace; the rest tests the draft
_MAX_TESTED = 20_000  # calls; replaying one costs far more than fitting on it
_KEYS_OF_ANY_KIND = {"version", "cost", "ignore", "instance_key"}


def suggest(
    trace: Paths,
    config: str | os.PathLike[str] | None = None,
    *,
    read: Iterable[str] = (),
    write: Iterable[str] = (),
) -> Suggestion:
    """Draft a policy for each tool in a trace, with the evidence for each line.

    To show how well that works, a second draft is fitted on the first two thirds of the trace and
    replayed on the rest. No tool is called, and no file is written.

    Args:
        trace: A file or folder of recorded calls, or several.
        config: A config file to start from. Its settings and comments are kept.
        read: Tools that you know only read.
        write: Tools that must never be cached.

    Returns:
        The config as text in `toml`, the hits and stale hits of the test in `trial`, and what
        to check by hand in `doubts`.

    Raises:
        InputError: If the trace can't be read, or holds no calls.
        ConfigError: If the config is invalid, or `read` or `write` names an unknown tool.

    Example:
        ```python
        found = suggest("calls.jsonl", write=["send_mail"])
        print(found.trial.total.hits, found.trial.total.stale)
        Path("semcache.toml").write_text(found.toml)
        ```
    """
    before = None if config is None else load_config(config)
    existing = None if config is None else Path(config).read_text(encoding="utf-8-sig")
    records = read_calls(trace)
    for record in records:
        _check_names(record)
    given = tomllib.loads(existing or "").get("tools", {})
    stated = _stated(read, write, {record.tool for record in records} | given.keys())
    for name in stated.keys() & given.keys():
        if before and stated[name] != (before.tools[name].kind != "write"):
            # The config has it as the other kind, so only the settings of both kinds can stay.
            given[name] = {key: v for key, v in given[name].items() if key in _KEYS_OF_ANY_KIND}

    calls = prepare(records)
    cut = max(int(len(calls) * _FITTED), len(calls) - _MAX_TESTED)
    draft = fit(calls, given, stated)
    trial = holdout(fit(calls[:cut], given, stated), cut, records[cut:], before)
    measure_empty_reads(draft, records[-_MAX_TESTED:], before)
    has_users = any(r.user for r in records) or bool(before and before.options.get("user"))
    text = to_toml(draft, existing, has_users)
    changes = None
    if existing is not None:
        old, new = existing.splitlines(), text.splitlines()
        changes = list(difflib.unified_diff(old, new, str(config), "suggested", lineterm=""))
    return Suggestion(
        toml=text,
        config=as_config(draft, before),
        draft=draft,
        trial=trial,
        doubts=find_doubts(draft),
        changes=changes,
        has_users=has_users,
    )


def _check_names(record: Record) -> None:
    """Refuse a tool's or an argument's name that can't be written as TOML."""
    try:
        "".join([record.tool, *record.args]).encode()
    except UnicodeError:
        where = f"{record.file}, line {record.line}"
        raise InputError(f"{where}: a name holds half a character, which TOML can't") from None


def _stated(read: Iterable[str], write: Iterable[str], known: set[str]) -> dict[str, bool]:
    """Return the tools whose kind the user stated: True for a read, and False for a write."""
    reads, writes = ({tools} if isinstance(tools, str) else set(tools) for tools in (read, write))
    for name in sorted(reads & writes):
        raise ConfigError(f"{name!r} is stated to be both a read and a write")
    for name in sorted((reads | writes) - known):
        choices = [tool for tool in sorted(known) if tool.isprintable()]
        raise ConfigError(f"the trace has no tool {name!r}{suggestion(name, choices)}")
    return dict.fromkeys(reads, True) | dict.fromkeys(writes, False)
