"""A replay in rows and sentences, for the terminal and the report alike."""

import json
from typing import Any

from semcache.evaluation.replay import Replay
from semcache.evaluation.replaying.payoff import Payoff
from semcache.evaluation.replaying.player import Counts

COLUMNS = [
    "tool",
    "mode",
    "reads",
    "hits",
    "wrong",
    "semantic hits",
    "semantic wrong",
    "error rate",
]


def rows(replay: Replay) -> list[list[str]]:
    """A tool has a semantic row only if it is a semantic tool."""
    table = []
    for tool in sorted(replay.exact.tools):
        table.append(_row(tool, "exact", replay.exact.tools[tool]))
        if tool in replay.payoffs:
            table.append(_row(tool, "semantic", replay.semantic.tools[tool]))
    players = replay.modes | replay.baselines
    return table + [_row("all tools", mode, player.total) for mode, player in players.items()]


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
            f"{replay.undeclared.total():,} calls had no policy, so each invalidated its whole "
            f"tenant: {names}{more}."
        )
    if replay.unanswered:
        lines.append(
            f"{replay.unanswered:,} calls have no result in the log; such reads are left out."
        )
    for tool, judge in replay.semantic.cache.judges().items():
        rate = "no estimate of its error rate yet"
        if judge.error_rate is not None:
            interval = f"{judge.error_low:.1%} to {judge.error_high:.1%}"
            rate = f"an estimated error rate of {judge.error_rate:.1%} ({interval})"
        lines.append(
            f"{tool}: the judge is {judge.state}, with {judge.labels:,} labels and {rate}."
        )
    lines += [f"{tool}: {_payoff(found)}" for tool, found in replay.payoffs.items()]
    for mode, year in replay.projections.items():
        hours = "" if year.hours_saved is None else f" and {year.hours_saved:z,.1f} hours"
        lines.append(
            f"At {replay.yearly_calls:,} calls a year, {mode} mode avoids {year.calls_avoided:,}, "
            f"with {year.wrong_answers:,} wrong answers, "
            f"saving {year.cost_saved:,.2f} in cost{hours}."
        )
    return lines


def _payoff(found: Payoff) -> str:
    gain = f"{found.extra_right_hits:,} right and {found.extra_wrong_hits:,} wrong hits"
    cost = f"semantic mode adds {gain} for {found.extra_seconds:.1f} s of its own time"
    if found.break_even_seconds is None:
        return f"{cost}, so it does not pay."
    verdict = {
        None: "",
        True: " At the given latency it pays.",
        False: " At the given latency it does not.",
    }
    point = f"{found.break_even_seconds:.3f} s"
    return f"{cost}, so it pays if a call takes over {point}.{verdict[found.pays]}"


def brief(value: Any, limit: int = 200) -> str:
    """A value on one line, with control characters escaped."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text if len(text) <= limit else f"{text[:limit]}…"
