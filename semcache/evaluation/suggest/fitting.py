"""From calls to a draft: the kind of each tool, then what reaches each read, then its lines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage, TracedCall, by_tool
from semcache.evaluation.blame.kinship import kinship_of
from semcache.evaluation.blame.links import WriteIndex
from semcache.evaluation.blame.windows import Flags, Windows, positions, windows_of
from semcache.evaluation.suggest import hints, offers
from semcache.evaluation.suggest.draft import Draft, DraftLine, ToolDraft
from semcache.evaluation.suggest.kinds import KindGuess, kind_of, split
from semcache.evaluation.suggest.lifetimes import DEFAULT_TTL, Lifetime, lifetime
from semcache.evaluation.suggest.paths import add_paths
from semcache.evaluation.suggest.ranking import Ranking
from semcache.evaluation.suggest.reach import WriteReach, reaches
from semcache.support.words import counted

_ENOUGH = 3  # windows; also the repeats that must hold before a tool gets a lifetime
_PLENTY = 8  # changes that convict a tool, though its name says that it reads something else
_READ_KEYS = {"ttl", "category"}
_WRITE_KEYS = {"writes", "idempotency_key"}


@dataclass
class _Study:
    usage: ToolUsage
    windows: Windows
    reaches: list[WriteReach]
    ended: Flags
    lifetime: Lifetime

    @property
    def repeats(self) -> int:
        """Identical calls that returned the same result."""
        return int(self.windows.calm.sum())


def fit(
    calls: list[TracedCall], given: Mapping[str, dict[str, Any]], stated: Mapping[str, bool]
) -> Draft:
    """`given` has the tables of an existing policy, and `stated` says which tools read."""
    usages = {name: ToolUsage(name) for name in given} | by_tool(calls)
    tools: dict[str, ToolDraft] = {}
    reading: dict[str, ToolUsage] = {}
    writing: dict[str, ToolUsage] = {}
    for name, usage in usages.items():
        tool = tools[name] = _classify(usage, given.get(name, {}), stated.get(name))
        if tool.kind == "both":
            reading[name], writing[name] = split(usage, tool.settings["read_if"])
        else:
            (reading if tool.kind == "read" else writing)[name] = usage

    shared = names.shared_start(usages)
    studies = _study(reading, writing, tools, shared)
    free = {name for name in reading if name not in stated and not _decided(tools[name].given)}
    unproven = {name for name in free if studies[name].repeats < _ENOUGH}
    # Only a name that plainly says "read" keeps a tool without evidence from being a write.
    doubtful = {name for name in unproven if tools[name].kind == "both" or not tools[name].sure}
    unmasked = _secret_writers(studies, free, tools, shared)
    for name in sorted(doubtful - unmasked.keys()):
        unmasked[name] = f"{tools[name].why}, but {_too_few(studies[name])}"
        _offer_lifetime(tools[name])
        if tools[name].kind == "read":
            offers.add_matching(tools[name], usages[name])
    if unmasked:
        for name, why in unmasked.items():
            tools[name].kind, tools[name].why, tools[name].sure = "write", why, False
            tools[name].lines.pop("read_if", None)
            del reading[name]
            writing[name] = usages[name]
        studies = _study(reading, writing, tools, shared)
    studies |= _with_suspects(studies, writing, tools, free, shared)

    for name, study in studies.items():
        _describe_read(tools[name], study, proven=name not in unproven)
    for name, usage in writing.items():
        if tools[name].kind == "write":
            tools[name].lines.pop("ignore", None)
            tools[name].repeats = int(windows_of(usage, (), positions(())).calm.sum())
    cached = [study for name, study in studies.items() if tools[name].kind in ("read", "both")]
    draft = Draft(tools, [reach for study in cached for reach in study.reaches])
    add_paths(draft)
    for study in cached:
        offers.add_narrower_paths(
            tools[study.usage.tool], study.usage, study.windows, study.reaches
        )
    return draft


def _decided(table: dict[str, Any]) -> bool:
    return bool(table.keys() & (_READ_KEYS | _WRITE_KEYS))


def _classify(usage: ToolUsage, table: dict[str, Any], reads: bool | None) -> ToolDraft:
    lines = {}
    ids = {} if "ignore" in table else hints.trace_ids(usage)
    if ids and not any(f"{{{name}" in str(table) for name in ids):  # no path may name one
        agreed = counted(max(ids.values()), "more repeat")
        lines["ignore"] = DraftLine(list(ids), f"looks like a trace id: {agreed} agreed without it")
    if reads is not None:
        kind = KindGuess(reads, "as you stated")
    elif _decided(table):
        kind = KindGuess(bool(table.keys() & _READ_KEYS), "as the config has it")
    else:
        kind = kind_of(usage, lines["ignore"].value if lines else [])
    if kind.read_if:
        lines["read_if"] = DraftLine(kind.read_if, "any other call is a write")
    tool = ToolDraft("write", kind.why, kind.sure, len(usage.calls), table, lines=lines)
    if kind.reads:
        tool.kind = "both" if "read_if" in tool.settings else "read"
    return tool


def _study(
    reading: dict[str, ToolUsage],
    writing: dict[str, ToolUsage],
    tools: dict[str, ToolDraft],
    shared: set[str],
) -> dict[str, _Study]:
    writers = [WriteIndex(usage) for usage in writing.values()]
    writes = positions(call for usage in writing.values() for call in usage.calls)
    studies = {}
    for name, usage in reading.items():
        settings = tools[name].settings
        ignored = _listed(settings.get("ignore"))
        unusable = {*ignored, *_listed(settings.get("semantic", {}).get("fields"))}
        if "{@tables}" not in str(settings.get("reads")):
            unusable.add("@tables")  # views and cascades defeat it, so only a person may choose it
        windows = windows_of(usage, ignored, writes)
        found, ended = reaches(usage, windows, writers, unusable, shared)
        studies[name] = _Study(usage, windows, found, ended, lifetime(windows, ended))
    return studies


def _is_restless(study: _Study) -> bool:
    mostly_new = study.windows.changed.sum() > 2 * study.windows.calm.sum()
    return study.lifetime.ttl is None and bool(mostly_new)


def _too_few(study: _Study) -> str:
    held = f"only {counted(study.repeats, 'repeat')}" if study.repeats else "no repeat"
    return f"{held} held, and a lifetime needs {_ENOUGH}"


def _offer_lifetime(tool: ToolDraft) -> None:
    if "read_if" in tool.lines:
        tool.offers["read_if"] = tool.lines["read_if"]
        tool.offers["ttl"] = DraftLine(DEFAULT_TTL, "with `read_if`, if those calls only read")
    else:
        why = "in place of `writes`, if it only reads; or pass `--read`"
        tool.offers["ttl"] = DraftLine(DEFAULT_TTL, why)


def _with_suspects(
    studies: dict[str, _Study],
    writing: dict[str, ToolUsage],
    tools: dict[str, ToolDraft],
    free: set[str],
    shared: set[str],
) -> dict[str, _Study]:
    """The studies again, with the reads that may be writes all the same among the writers.

    Those are the ones that too few repeats bear out, and the ones whose result is new at most
    calls, as a ticket's number is. One that is often called would seem to cause the changes that
    time does, so they lengthen no lifetime.
    """
    suspects = {
        name: study.usage
        for name, study in studies.items()
        if name in free and not names.sounds_live(name)
        if study.repeats < _ENOUGH or _is_restless(study)
    }
    if not suspects:
        return {}
    others = {name: study.usage for name, study in studies.items() if name not in suspects}
    found = _study(others, writing | suspects, tools, shared)
    for name, wider in found.items():
        if (study := studies[name]).lifetime.ttl is None:
            continue
        added = [reach for reach in wider.reaches if reach.write in suspects]
        for reach in added:
            if not _is_believable(reach, study.usage, studies[reach.write], shared):
                reach.extent, reach.changes = "none", 0
        found[name] = replace(study, reaches=study.reaches + added)
    return found


def _is_believable(reach: WriteReach, read: ToolUsage, suspect: _Study, shared: set[str]) -> bool:
    """Whether a suspect, which is named like a read, should reach a read as a write would."""
    restless = _is_restless(suspect)
    if not restless and not names.plainly_reads(suspect.usage.tool):
        return True
    related = kinship_of(read, suspect.usage, shared) not in ("unrelated", "other service")
    return related and (restless or reach.changes > 0)


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _secret_writers(
    studies: dict[str, _Study], free: set[str], tools: dict[str, ToolDraft], shared: set[str]
) -> dict[str, str]:
    """Tools that seemed to be reads, with the evidence that they aren't."""
    found = {}
    for name, study in studies.items():
        tool, kept = tools[name], ~study.ended & ~study.windows.failed
        if study.lifetime.ttl is None and name in free and (tool.kind == "both" or not tool.sure):
            found[name] = study.lifetime.why
        changed, calm = kept & study.windows.changed, kept & study.windows.calm
        if changed.sum() < _ENOUGH:
            continue
        for other in sorted(free - {name}):
            usage = studies[other].usage
            ran = study.windows.containing(positions(usage.calls))
            # It must tell the changes from the calm windows, and better than their length does.
            if (
                not (changed & ~ran).any()
                and (calm & ~ran).sum() >= _ENOUGH
                and changed.sum() >= (calm & ran).sum()
                and not np.max(study.windows.age[calm & ~ran]) < np.min(study.windows.age[changed])
                and (
                    kinship_of(study.usage, usage, shared) != "unrelated"
                    or not tools[other].sure
                    or changed.sum() >= _PLENTY
                )
            ):
                found[other] = f"{name} changed {changed.sum():,} times, and only after it ran"
    return found


def _describe_read(tool: ToolDraft, study: _Study, proven: bool) -> None:
    usage, windows, (ttl, why, unexplained) = study.usage, study.windows, study.lifetime
    given, lines = tool.given, tool.lines
    tool.repeats = study.repeats
    is_clock = names.sounds_live(usage.tool) and tool.repeats < _ENOUGH
    if given.keys() & _READ_KEYS:
        if unexplained and ttl is None:
            tool.sure, tool.why = False, f"{tool.why}, but {why}"
        elif unexplained and ttl < given.get("ttl", 0) and "adaptive" not in given:
            lines["ttl"] = DraftLine(ttl, why)
    elif tool.kind == "read" and (ttl is None or is_clock or not proven):
        tool.kind = "uncached"
        lines.clear()
        if ttl is None:
            tool.why = why
            if tool.repeats > unexplained:
                why = "in place of `writes`, if answers that old will do"
                tool.offers["ttl"] = DraftLine(DEFAULT_TTL, why)
            elif (ranking := Ranking(usage)).query and ranking.repeats_agree():
                why = "in place of `writes`: repeats got the same items, with other scores or times"
                tool.offers["ttl"] = DraftLine(DEFAULT_TTL, why)
        elif is_clock:
            tool.why = "it sounds like a clock"
        else:
            tool.why = f"{tool.why}, but {_too_few(study)}"
            _offer_lifetime(tool)
        if "ttl" in tool.offers:
            offers.add_matching(tool, usage)
            offers.add_files(tool, usage)
        return
    else:
        lines["ttl"] = DraftLine(ttl or DEFAULT_TTL, why)

    agreed, compared = windows.across_users
    if "scope" not in given and windows.sharing == "session":
        lines["scope"] = DraftLine(
            "session", "results held within a session, and differed between them"
        )
    elif given.get("scope", "user") == "user" and windows.sharing == "tenant" and agreed >= _ENOUGH:
        why = f"users got equal results in {agreed:,} of {compared:,} comparisons; may they share?"
        tool.offers["scope"] = DraftLine("tenant", why)
    if "refresh_if" not in given and (flags := hints.refresh_flags(usage)):
        lines["refresh_if"] = DraftLine(flags, "such a call seems to ask for fresh data")
    if tool.kind == "read":
        offers.add_matching(tool, usage)
    offers.add_files(tool, usage)
