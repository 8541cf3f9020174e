"""Fits a draft to the calls: each tool's kind, then what reaches each read, then its lines."""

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
# Settings by which an existing config says what kind a tool is.
_READ_KEYS = {"ttl", "category"}
_WRITE_KEYS = {"writes", "idempotency_key"}


@dataclass
class _Study:
    """What the trace shows about one read tool."""

    usage: ToolUsage
    windows: Windows
    reaches: list[WriteReach]
    ended: Flags  # the windows in which those writes would have invalidated its entry
    lifetime: Lifetime

    @property
    def repeats(self) -> int:
        """The identical calls that returned the same result."""
        return int(self.windows.calm.sum())


def fit(
    calls: list[TracedCall], given: Mapping[str, dict[str, Any]], stated: Mapping[str, bool]
) -> Draft:
    """Return a draft with a policy for each tool.

    `given` has each tool's table in an existing config. `stated` has the kinds that the user
    stated, with True for a read.
    """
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

    # Study the tools that seem to read. Some turn out to be writes, and then the rest are studied
    # again.
    common_words = names.shared_start(usages)
    studies = _study(reading, writing, tools, common_words)
    undecided = {name for name in reading if name not in stated and not _decided(tools[name].given)}
    unproven = {name for name in undecided if studies[name].repeats < _ENOUGH}
    # Only a name that plainly says "read" keeps a tool without evidence from being a write.
    doubtful = {name for name in unproven if tools[name].kind == "both" or not tools[name].sure}
    unmasked = _secret_writers(studies, undecided, tools, common_words)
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
        studies = _study(reading, writing, tools, common_words)
    studies |= _with_suspects(studies, writing, tools, undecided, common_words)

    # Turn the findings into lines of the config.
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
    """Return True if a tool's table in the existing config already says what kind it is."""
    return bool(table.keys() & (_READ_KEYS | _WRITE_KEYS))


def _classify(usage: ToolUsage, table: dict[str, Any], reads: bool | None) -> ToolDraft:
    """Begin a tool's draft with its kind. The user's word comes first, then the config's."""
    lines = {}
    ids = {} if "ignore" in table else hints.trace_ids(usage)
    if ids and not any(f"{{{name}" in str(table) for name in ids):  # no path may name one
        agreed = counted(max(ids.values()), "more repeat")
        lines["ignore"] = DraftLine(list(ids), f"looks like a trace id: {agreed} agreed without it")
    if reads is not None:
        kind = KindGuess(reads=reads, why="as you stated")
    elif _decided(table):
        kind = KindGuess(reads=bool(table.keys() & _READ_KEYS), why="as the config has it")
    else:
        kind = kind_of(usage, lines["ignore"].value if lines else [])
    if kind.read_if:
        lines["read_if"] = DraftLine(kind.read_if, "any other call is a write")
    tool = ToolDraft(
        kind="write", why=kind.why, sure=kind.sure, calls=len(usage.calls), given=table, lines=lines
    )
    if kind.reads:
        tool.kind = "both" if "read_if" in tool.settings else "read"
    return tool


def _study(
    reading: dict[str, ToolUsage],
    writing: dict[str, ToolUsage],
    tools: dict[str, ToolDraft],
    common_words: set[str],
) -> dict[str, _Study]:
    """Find each read's windows, the writes that reach it, and its lifetime."""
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
        found, ended = reaches(usage, windows, writers, unusable, common_words)
        studies[name] = _Study(
            usage=usage,
            windows=windows,
            reaches=found,
            ended=ended,
            lifetime=lifetime(windows, ended),
        )
    return studies


def _is_mostly_new(study: _Study) -> bool:
    """Return True if a tool's result is new at most calls, as a ticket's number is."""
    mostly_new = study.windows.changed.sum() > 2 * study.windows.calm.sum()
    return study.lifetime.ttl is None and bool(mostly_new)


def _too_few(study: _Study) -> str:
    """Say that too few repeats held to give a tool a lifetime."""
    held = f"only {counted(study.repeats, 'repeat')}" if study.repeats else "no repeat"
    return f"{held} held, and a lifetime needs {_ENOUGH}"


def _offer_lifetime(tool: ToolDraft) -> None:
    """Offer, in a comment, the lines that would make this tool a cached read."""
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
    undecided: set[str],
    common_words: set[str],
) -> dict[str, _Study]:
    """Study the reads again, counting as writers those that may write despite their names.

    Those are the ones that too few repeats bear out, and the ones whose result is mostly new. One
    that is often called would seem to cause the changes that time does, so they lengthen no
    lifetime.
    """
    suspects = {
        name: study.usage
        for name, study in studies.items()
        if name in undecided and not names.sounds_live(name)
        if study.repeats < _ENOUGH or _is_mostly_new(study)
    }
    if not suspects:
        return {}
    others = {name: study.usage for name, study in studies.items() if name not in suspects}
    found = _study(others, writing | suspects, tools, common_words)
    for name, wider in found.items():
        if (study := studies[name]).lifetime.ttl is None:
            continue
        added = [reach for reach in wider.reaches if reach.write in suspects]
        for reach in added:
            if not _is_believable(reach, study.usage, studies[reach.write], common_words):
                reach.extent, reach.changes = "none", 0
        found[name] = replace(study, reaches=study.reaches + added)
    return found


def _is_believable(
    reach: WriteReach, read: ToolUsage, suspect: _Study, common_words: set[str]
) -> bool:
    """Return True if a suspect that is named like a read should reach a read as a write would."""
    mostly_new = _is_mostly_new(suspect)
    if not mostly_new and not names.plainly_reads(suspect.usage.tool):
        return True
    related = kinship_of(read, suspect.usage, common_words) not in ("unrelated", "other service")
    return related and (mostly_new or reach.changes > 0)


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _secret_writers(
    studies: dict[str, _Study],
    undecided: set[str],
    tools: dict[str, ToolDraft],
    common_words: set[str],
) -> dict[str, str]:
    """Return the tools that seemed to be reads but aren't, each with the evidence.

    Either such a tool's own result keeps changing, or another read changes only after it ran.
    """
    found = {}
    for name, study in studies.items():
        tool, kept = tools[name], ~study.ended & ~study.windows.failed
        if (
            study.lifetime.ttl is None
            and name in undecided
            and (tool.kind == "both" or not tool.sure)
        ):
            found[name] = study.lifetime.why
        changed, calm = kept & study.windows.changed, kept & study.windows.calm
        if changed.sum() < _ENOUGH:
            continue
        for other in sorted(undecided - {name}):
            usage = studies[other].usage
            ran = study.windows.containing(positions(usage.calls))
            # It must tell the changes from the calm windows, and better than their length does.
            if (
                not (changed & ~ran).any()
                and (calm & ~ran).sum() >= _ENOUGH
                and changed.sum() >= (calm & ran).sum()
                and not np.max(study.windows.age[calm & ~ran]) < np.min(study.windows.age[changed])
                and (
                    kinship_of(study.usage, usage, common_words) != "unrelated"
                    or not tools[other].sure
                    or changed.sum() >= _PLENTY
                )
            ):
                found[other] = f"{name} changed {changed.sum():,} times, and only after it ran"
    return found


def _describe_read(tool: ToolDraft, study: _Study, proven: bool) -> None:
    """Give a read its `ttl`, `scope` and other lines. `proven` says that enough repeats held."""
    usage, windows = study.usage, study.windows
    ttl, why, unexplained = study.lifetime
    given, lines = tool.given, tool.lines
    tool.repeats = study.repeats
    is_clock = names.sounds_live(usage.tool) and tool.repeats < _ENOUGH
    if given.keys() & _READ_KEYS:
        if unexplained and ttl is None:
            tool.sure, tool.why = False, f"{tool.why}, but {why}"
        elif unexplained and ttl < given.get("ttl", 0) and "adaptive" not in given:
            lines["ttl"] = DraftLine(ttl, why)
    elif tool.kind == "read" and (ttl is None or is_clock or not proven):
        _leave_uncached(tool, study, is_clock)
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


def _leave_uncached(tool: ToolDraft, study: _Study, is_clock: bool) -> None:
    """Give a read no lifetime, say why, and offer one in a comment where it might do."""
    usage = study.usage
    ttl, why, unexplained = study.lifetime
    tool.kind = "uncached"
    tool.lines.clear()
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
