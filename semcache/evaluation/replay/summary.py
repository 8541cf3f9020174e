"""Puts a replay into rows and sentences, for the terminal and the report alike."""

import json
import os
from collections.abc import Iterator
from typing import Any

from semcache.evaluation.replay.payoff import Payoff
from semcache.evaluation.replay.player import HitCounts, Player
from semcache.evaluation.replay.results import Replay
from semcache.evaluation.replay.stale_hits import Blame
from semcache.semantic.judge.budget import JudgeStatus
from semcache.support.words import counted, percent, printable

_COLUMNS = ["tool", "mode", "reads", "hits", "wrong"]
_SEMANTIC_COLUMNS = ["semantic hits", "semantic wrong", "error rate"]
_LABEL_COLUMNS = ["worse", "better", "useful"]


def columns(replay: Replay) -> list[str]:
    """Return the headings of the table. Some need a semantic tool, or a trace with labels."""
    semantic = _SEMANTIC_COLUMNS if replay.payoffs else []
    return _COLUMNS + semantic + (_LABEL_COLUMNS if replay.exact.total.labelled else [])


def players(replay: Replay) -> dict[str, Player]:
    """Return the modes worth showing, by their names in a table."""
    if not replay.payoffs:
        return {"exact": replay.exact}
    configured = "configured" if replay.mode == "configured" else f"{replay.mode} (configured)"
    return {"exact": replay.exact, configured: replay.semantic, **replay.baselines}


def rows(replay: Replay) -> list[list[str]]:
    """Return each tool's own rows, if there are several tools. Only a semantic tool has two."""
    table = []
    for tool in sorted(replay.exact.tools) if len(replay.exact.tools) > 1 else ():
        table.append(_row(replay, printable(tool), "exact", replay.exact.tools[tool]))
        if tool in replay.payoffs:
            table.append(_row(replay, "", "configured", replay.semantic.tools[tool]))
    return table


def totals(replay: Replay) -> list[list[str]]:
    """Return a row for each mode, with all tools together."""
    table = [_row(replay, "", mode, player.total) for mode, player in players(replay).items()]
    table[0][0] = (
        printable(next(iter(replay.exact.tools))) if len(replay.exact.tools) == 1 else "all tools"
    )
    return table


def place(replay: Replay, file: str, line: int | None) -> str:
    """Say where a call is in the trace, as "line 7", with its file if there are several."""
    where = f"{replay.units.get(file, 'line')} {line}"
    return printable(f"{file}, {where}") if len(replay.units) > 1 else where


def _row(replay: Replay, tool: str, mode: str, counts: HitCounts) -> list[str]:
    share = counts.hits / counts.reads if counts.reads else 0.0
    cells = [tool, mode, f"{counts.reads:,}", f"{counts.hits:,} ({share:.1%})", f"{counts.wrong:,}"]
    if replay.payoffs:
        rate = "-" if counts.error_rate is None else f"{counts.error_rate:.1%}"
        cells += [f"{counts.semantic_hits:,}", f"{counts.semantic_wrong:,}", rate]
    if replay.exact.total.labelled:
        useful = f"{counts.useful / counts.labelled:.1%}" if counts.labelled else "-"
        cells += [f"{counts.worse:,}", f"{counts.better:,}", useful]
    return cells


def _on_verdicts(replay: Replay) -> Iterator[str]:
    """Say what "wrong" and "worse" mean here, and which setting would make them fairer."""
    total = replay.semantic.total
    if total.labelled:
        yield (
            f"By the labels of {counted(total.labelled, 'call')}, "
            f"{percent(total.useful_uncached / total.labelled)} got a useful result with no cache, "
            f"and {percent(total.useful / total.labelled)} with it. A hit is worse if the call's "
            "own result was useful and the served one is not, and better the other way round."
        )
    for tool, count in replay.semantic.cosmetic.items():
        yield (
            f"{tool}: {count:,} of {counted(replay.semantic.tools[tool].wrong, 'wrong hit')} "
            "differ from the trace only in scores, timings or order. If the tool ranks items by "
            "relevance, set `search = true` in its `semantic` table. Otherwise give that table "
            '`same_result = { ignore = ["score"], overlap = 1.0 }`, naming the fields that vary.'
        )
    for tool, why in replay.semantic.incomparable.items():
        yield f"{tool}: its comparator could not apply, so any difference counted as wrong: {why}."
    if replay.search_scored_apart:
        yield (
            "The search row counts a hit as wrong if neither result has the other's first item. "
            "The other rows count any difference; `--search` scores them all as that row is."
        )


def findings(replay: Replay) -> list[str]:
    """List what the table doesn't show: the limits of this replay, and the savings."""
    lines = list(_on_verdicts(replay))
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
        if mode == "exact" or (mode == "semantic" and replay.payoffs):
            hint = (
                " `--latency` gives your tools other times."
                if seconds < 0.05 and mode == "exact"
                else ""
            )
            lines.append(f"The hits of {mode} mode avoid {seconds:,.1f} s of tool time.{hint}")
    for tool, judge in replay.semantic.cache.judges().items():
        lines.append(f"{tool}: {_judge(judge, replay.semantic.tools.get(tool, HitCounts()))}")
    lines += [f"{tool}: {_payoff(found)}" for tool, found in replay.payoffs.items()]
    for mode, year in replay.projections.items():
        hours = "" if year.hours_saved is None else f" and {year.hours_saved:z,.1f} hours"
        lines.append(
            f"At {replay.yearly_calls:,} calls a year, {mode} mode avoids {year.calls_avoided:,}, "
            f"with {year.wrong_answers:,} wrong answers, "
            f"saving {year.cost_saved:,.2f} in cost{hours}."
        )
    return [printable(line) for line in lines]


def _judge(judge: JudgeStatus, counts: HitCounts) -> str:
    """Say what a tool's judge learned, beside the error rate that the replay found."""
    text = f"the judge is {judge.state}, with {counted(judge.labels, 'label')}."
    if counts.semantic_hits:
        wrong = f"{counts.semantic_wrong:,} of {counted(counts.semantic_hits, 'semantic hit')}"
        text += f" Replay found {wrong} wrong ({percent(counts.error_rate)})."
    if judge.error_high is not None:  # a sample's own rate would only mislead beside the true one
        interval = f"{percent(judge.error_low)} to {percent(judge.error_high)}"
        text += f" Its own estimate, from its labels, is {interval}."
    return text


def accusation(replay: Replay, group: Blame) -> str:
    """Say why a group of hits was stale. The caller shows its remedy below."""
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
    """Say whether semantic matching saves more time on a tool than it takes."""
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
    """Return a value as JSON on one line, cut short and with control characters escaped."""
    return _cut(json.dumps(value, ensure_ascii=False), limit)


def contrast(served: Any, recorded: Any, limit: int = 200) -> list[str]:
    """Return two values as `brief` does, starting a little before they first differ."""
    texts = [json.dumps(value, ensure_ascii=False) for value in (served, recorded)]
    common = len(os.path.commonprefix(texts))  # noqa: RUF071 (these are no paths)
    start = common - limit // 4 if common > limit * 3 // 4 else 0
    return [("…" if start else "") + _cut(text[start:], limit) for text in texts]


def _cut(text: str, limit: int) -> str:
    return printable(text[:limit]) + ("…" if len(text) > limit else "")
