"""Which policy would my traffic have needed?"""

import difflib
import os
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from semcache.declaring.config import Config, load_config
from semcache.errors import ConfigError, InputError
from semcache.evaluation.blame.calls import prepare
from semcache.evaluation.replay.player import HitCounts, play
from semcache.evaluation.suggest.doubts import Doubt, doubts
from semcache.evaluation.suggest.draft import Draft, DraftLine
from semcache.evaluation.suggest.fitting import fit
from semcache.evaluation.suggest.writing import to_toml
from semcache.evaluation.traces.files import Paths
from semcache.evaluation.traces.reading import read_calls
from semcache.evaluation.traces.records import Record
from semcache.policy import Policy
from semcache.support.validation import suggestion
from semcache.support.words import counted

File = str | os.PathLike[str]

_FITTED = 2 / 3  # of the trace; the rest tests the draft
_MAX_TESTED = 20_000  # calls; replaying one costs far more than fitting on it
_SHARED_KEYS = {"version", "cost", "ignore", "instance_key"}


@dataclass
class Score:
    reads: int
    hits: int
    stale: int
    unchecked: int  # hits that a cache answered in the trace too, so they can't be judged


@dataclass
class Holdout:
    """A draft fitted on the start of the trace, replayed from a cold cache on the rest."""

    fitted_calls: int
    tested_calls: int
    total: Score
    tools: dict[str, Score]
    before: Score | None  # the existing policy, on the same calls
    tenant_scope: dict[str, Score]  # for tools whose users got equal results, if they shared


@dataclass
class Suggestion:
    toml: str
    config: Config
    draft: Draft
    trial: Holdout
    doubts: list[Doubt]
    changes: list[str] | None  # a unified diff from the existing policy
    has_users: bool  # the trace or the existing policy says who calls

    def as_dict(self) -> dict[str, Any]:
        """What `semcache suggest --json` prints."""
        tools = {
            name: {
                "kind": tool.kind,
                "why": tool.why,
                "sure": tool.sure,
                "calls": tool.calls,
                "settings": tool.settings,
                "offers": {key: line.value for key, line in tool.offers.items()},
            }
            for name, tool in self.draft.tools.items()
        }
        return {
            "toml": self.toml,
            "tools": tools,
            "reaches": [asdict(reach) for reach in self.draft.reaches],
            "trial": asdict(self.trial),
            "doubts": [doubt._asdict() for doubt in self.doubts],
            "changes": self.changes,
        }


def suggest(
    trace: Paths,
    config: File | None = None,
    *,
    read: Iterable[str] = (),
    write: Iterable[str] = (),
) -> Suggestion:
    """Draft a policy from a trace, and test the method on calls that it wasn't fitted on.

    `config` is a policy to start from. `read` and `write` name tools whose kind you know.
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
            given[name] = {key: v for key, v in given[name].items() if key in _SHARED_KEYS}

    calls = prepare(records)
    cut = max(int(len(calls) * _FITTED), len(calls) - _MAX_TESTED)
    draft = fit(calls, given, stated)
    trial = _trial(fit(calls[:cut], given, stated), cut, records[cut:], before)
    _measure_unreached(draft, records[-_MAX_TESTED:], before)
    has_users = any(r.user for r in records) or bool(before and before.options.get("user"))
    text = to_toml(draft, existing, has_users)
    changes = None
    if existing is not None:
        old, new = existing.splitlines(), text.splitlines()
        changes = list(difflib.unified_diff(old, new, str(config), "suggested", lineterm=""))
    return Suggestion(text, _config(draft, before), draft, trial, doubts(draft), changes, has_users)


def _check_names(record: Record) -> None:
    try:
        "".join([record.tool, *record.args]).encode()
    except UnicodeError:
        where = f"{record.file}, line {record.line}"
        raise InputError(f"{where}: a name holds half a character, which TOML can't") from None


def _stated(read: Iterable[str], write: Iterable[str], known: set[str]) -> dict[str, bool]:
    reads, writes = ({tools} if isinstance(tools, str) else set(tools) for tools in (read, write))
    for name in sorted(reads & writes):
        raise ConfigError(f"{name!r} is stated to be both a read and a write")
    for name in sorted((reads | writes) - known):
        choices = [tool for tool in sorted(known) if tool.isprintable()]
        raise ConfigError(f"the trace has no tool {name!r}{suggestion(name, choices)}")
    return dict.fromkeys(reads, True) | dict.fromkeys(writes, False)


def _config(
    draft: Draft, before: Config | None, tools: Iterable[str] = (), **changes: Any
) -> Config:
    """The draft as a config, with `changes` to the settings of some `tools`."""
    tables = {name: tool.settings for name, tool in draft.tools.items()}
    for name in tools:
        tables[name] |= changes
    policies = {name: Policy.of(name, table) for name, table in tables.items()}
    return Config(before.store if before else None, before.options if before else {}, policies)


def _trial(draft: Draft, fitted: int, records: list[Record], before: Config | None) -> Holdout:
    def score(counts: HitCounts) -> Score:
        return Score(counts.reads, counts.hits, counts.wrong, counts.unchecked)

    def scores(config: Config, records: list[Record] = records) -> tuple[Score, dict[str, Score]]:
        player = play(records, config)
        return score(player.total), {name: score(c) for name, c in sorted(player.tools.items())}

    sharing = [name for name, tool in draft.tools.items() if "scope" in tool.offers]
    shared = {}
    if sharing:
        config = _config(draft, before, sharing, scope="tenant")
        shared = scores(config, _concerning(sharing, draft, records))[1]
    return Holdout(
        fitted,
        len(records),
        *scores(_config(draft, before)),
        before=scores(before)[0] if before else None,
        tenant_scope={name: shared[name] for name in sharing if name in shared},
    )


def _measure_unreached(draft: Draft, records: list[Record], before: Config | None) -> None:
    """Say in each offer of `reads = []` what it would gain. One that gains nothing is dropped."""
    offers = {name: tool.offers.get("reads") for name, tool in draft.tools.items()}
    offered = {name: offer for name, offer in offers.items() if offer and offer.value == []}
    if not offered:
        return
    records = _concerning(offered, draft, records)
    now = play(records, _config(draft, before)).tools
    then = play(records, _config(draft, before, offered, reads=[])).tools
    for name, offer in offered.items():
        if (gain := then[name].hits - now[name].hits) > 0:
            why = f"{offer.why}; {counted(gain, 'more hit')}, {then[name].wrong:,} stale"
            draft.tools[name].offers["reads"] = DraftLine([], why)
        else:
            del draft.tools[name].offers["reads"]


def _concerning(tools: Iterable[str], draft: Draft, records: list[Record]) -> list[Record]:
    """The calls that decide the hits of these tools: their own, and all that may write."""
    idle = {name for name, tool in draft.tools.items() if tool.kind == "read"} - set(tools)
    return [record for record in records if record.tool not in idle]
