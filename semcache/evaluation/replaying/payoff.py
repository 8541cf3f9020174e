"""What a replay's ledgers say about time and money."""

from collections.abc import Mapping
from dataclasses import dataclass

from semcache.evaluation.replaying.player import Player

ANY_TOOL = "*"


@dataclass
class Payoff:
    """Whether semantic mode pays for its own latency on one tool, on this machine."""

    extra_right_hits: int
    extra_wrong_hits: int
    extra_seconds: float  # spent in the cache, over exact mode
    break_even_seconds: float | None  # it pays if a call to the tool takes longer than this
    pays: bool | None  # None if that depends on a latency which was not given


@dataclass
class Projection:
    """A year of traffic with the trace's mix of calls."""

    calls_avoided: int
    wrong_answers: int
    cost_saved: float
    hours_saved: float | None  # less the cache's own time; None with no latency given


def payoff(tool: str, exact: Player, semantic: Player, latency: Mapping[str, float]) -> Payoff:
    before, after = exact.tools[tool], semantic.tools[tool]
    wrong = after.wrong - before.wrong
    right = after.hits - before.hits - wrong
    spent = [player.cache.ledger.tools[tool].overhead_seconds for player in (exact, semantic)]
    extra = max(spent[1] - spent[0], 0.0)
    if right <= 0 or wrong > right:
        return Payoff(right, wrong, extra, None, False)
    seconds = latency.get(tool, latency.get(ANY_TOOL))
    pays = None if seconds is None else seconds > extra / right
    return Payoff(right, wrong, extra, extra / right, pays)


def projection(player: Player, latency: Mapping[str, float], scale: float) -> Projection:
    total, default = player.cache.ledger.total, latency.get(ANY_TOOL, 0.0)
    saved = sum(counts.hits * latency.get(tool, default) for tool, counts in player.tools.items())
    return Projection(
        calls_avoided=round(player.total.hits * scale),
        wrong_answers=round(player.total.wrong * scale),
        cost_saved=total.cost_saved * scale,
        hours_saved=(saved - total.overhead_seconds) * scale / 3600 if latency else None,
    )
