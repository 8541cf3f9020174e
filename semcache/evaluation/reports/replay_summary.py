"""A replay in rows and sentences, for the terminal and the report alike."""

import json
import os
from typing import Any

from semcache.evaluation.replay import Replay
from semcache.evaluation.replaying.blame import Blame
from semcache.evaluation.replaying.payoff import Payoff
from semcache.evaluation.replaying.player import Counts, Player
from semcache.semantic.judge.status import JudgeStatus
from semcache.support.words import counted, percent, printable

_COLUMNS = [
    "tool",
    "mode",
    "reads",
    "hits",
    "wrong",
    "semantic hits",
    "semantic wrong",
    "error rate",
]


def columns(replay: Replay) -> list[str]:
    return _COLUMNS if replay.payoffs else _COLUMNS[:5]


def players(replay: Replay) -> dict[str, Player]:
    """The modes worth showing. With no semantic tool, they are all the same."""
    return replay.modes | replay.baselines if replay.payoffs else {"exact": replay.exact}


def rows(replay: Replay) -> list[list[str]]:
    """A tool has a semantic row only if it is a semantic tool."""
    table = []
    for tool in sorted(replay.exact.tools):
        table.append(_row(printable(tool), "exact", replay.exact.tools[tool]))
        if tool in replay.payoffs:
            table.append(_row("", "semantic", replay.semantic.tools[tool]))
    return [row[: len(columns(replay))] for row in table]


def totals(replay: Replay) -> list[list[str]]:
    table = [_row("", mode, player.total) for mode, player in players(replay).items()]
    table[0][0] = "all tools"
    return [row[: len(columns(replay))] for row in table]


def place(replay: Replay, file: str, line: int | None) -> str:
    where = f"{replay.units.get(file, 'line')} {line}"
    return printable(f"{file}, {where}") if len(replay.units) > 1 else where


def _row(tool: str, mode: str, counts: Counts) -> list[str]:
    share = counts.hits / counts.reads if counts.reads else 0.0
    rate = "-" if counts.error_rate is None else f"{counts.error_rate:.1%}"
    rest = [f"{n:,}" for n in (counts.wrong, counts.semantic_hits, counts.semantic_wrong)]
    return [tool, mode, f"{counts.reads:,}", f"{counts.hits:,} ({share:.1%})", *rest, rate]


def findings(replay: Replay) -> list[str]:
    lines = []
    if replay.model_error:
        lines.append("A model could not be loaded, so semantic mode matched exactly.")
    if replay.undeclared:
        names = ", ".join(name for name, _ in replay.undeclared.most_common(5))
        more = f" and {len(replay.undeclared) - 5} more" if len(replay.undeclared) > 5 else ""
        lines.append(
            f"{counted(replay.undeclared.total(), 'call')} had no policy, so each invalidated its "
            f"whole tenant: {names}{more}. `semcache suggest` drafts policies."
        )
    if replay.unanswered:
        lines.append(
            f"{counted(replay.unanswered, 'call')} had no recorded result; such reads are left out."
        )
    if replay.recorded_hits:
        lines.append(
            f"A cache answered {counted(replay.recorded_hits, 'call')} as they were recorded. "
            "They show nothing of what the tool would have said."
        )
    if unchecked := replay.semantic.total.unchecked:
        lines.append(f"{counted(unchecked, 'hit')} could not be checked, and may be wrong.")
    if replay.hashed:
        lines.append(
            f"{counted(replay.hashed, 'result')} came as hashes, in which `same_result` and "
            "`{@result}` paths see nothing, and `cache_if` sees only the look of an error."
        )
    if replay.unprobed:
        lines.append(
            f"Replay can't probe the past, so it played {', '.join(replay.unprobed)} without "
            "`probe` or `files`. Those may catch hits that are counted as wrong here."
        )
    for mode, seconds in replay.seconds_saved.items():
        if mode in players(replay):
            hint = " `--latency` gives your tools other times." if seconds < 0.05 else ""
            lines.append(f"The hits of {mode} mode avoid {seconds:,.1f} s of tool time.{hint}")
    for tool, judge in replay.semantic.cache.judges().items():
        lines.append(f"{tool}: {_judge(judge, replay.semantic.tools.get(tool, Counts()))}")
    lines += [f"{tool}: {_payoff(found)}" for tool, found in replay.payoffs.items()]
    for mode, year in replay.projections.items():
        hours = "" if year.hours_saved is None else f" and {year.hours_saved:z,.1f} hours"
        lines.append(
            f"At {replay.yearly_calls:,} calls a year, {mode} mode avoids {year.calls_avoided:,}, "
            f"with {year.wrong_answers:,} wrong answers, "
            f"saving {year.cost_saved:,.2f} in cost{hours}."
        )
    return [printable(line) for line in lines]


def _judge(judge: JudgeStatus, counts: Counts) -> str:
    text = f"the judge is {judge.state}, with {counted(judge.labels, 'label')}."
    if counts.semantic_hits:
        wrong = f"{counts.semantic_wrong:,} of {counted(counts.semantic_hits, 'semantic hit')}"
        text += f" Replay found {wrong} wrong ({percent(counts.error_rate)})."
    if judge.error_high is not None:  # a sample's own rate would only mislead beside the true one
        interval = f"{percent(judge.error_low)} to {percent(judge.error_high)}"
        text += f" Its own estimate, from its labels, is {interval}."
    return text


def accusation(replay: Replay, group: Blame) -> str:
    """Why a group of hits was stale. Its remedy's lines follow."""
    first = place(replay, group.example.file, group.example.line)
    text = f"{group.tool}: {counted(group.stale, 'stale hit')}, as at {first}"
    if write := group.example_write:
        times = f"{group.changed:,} of {counted(group.changed + group.held, 'time')}"
        text += (
            f", most likely from {group.write} ({place(replay, write.file, write.line)}). "
            f"The result changed {times} that such a write ran between two equal reads."
        )
    elif group.cause == "scope":
        text += (
            ". No write explains them, and each was another user's result: the scope is too wide."
        )
    else:
        text += ". No write explains them, so the lifetime is too long."
        if group.tool in replay.unprobed:
            text += " Its probe may catch them."
        elif not group.remedy:
            text += " Shorten it, or leave the tool uncached."
    return printable(text)


def _payoff(found: Payoff) -> str:
    gain = f"{found.extra_right_hits:,} right and {found.extra_wrong_hits:,} wrong hits"
    cost = f"semantic mode adds {gain} for {found.extra_seconds:.1f} s of its own time"
    if found.break_even_seconds is None:
        return f"{cost}, so it does not pay."
    verdict = {
        None: "",
        True: " At its latency it pays.",
        False: " At its latency it does not.",
    }
    point = f"{found.break_even_seconds:.3f} s"
    return f"{cost}, so it pays if a call takes over {point}.{verdict[found.pays]}"


def brief(value: Any, limit: int = 200) -> str:
    """A value on one line, with control characters escaped."""
    return _cut(json.dumps(value, ensure_ascii=False), limit)


def contrast(served: Any, recorded: Any, limit: int = 200) -> list[str]:
    """Two values as `brief` gives them, from a little before they first differ."""
    texts = [json.dumps(value, ensure_ascii=False) for value in (served, recorded)]
    common = len(os.path.commonprefix(texts))  # noqa: RUF071 (these are no paths)
    start = common - limit // 4 if common > limit * 3 // 4 else 0
    return ["…" * bool(start) + _cut(text[start:], limit) for text in texts]


def _cut(text: str, limit: int) -> str:
    return printable(text[:limit]) + "…" * (len(text) > limit)
