"""Reckons the time and money that a replay's hits would have saved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from semcache.evaluation.replay.player import Player
from semcache.evaluation.traces.records import Record

ANY_TOOL = "*"  # in given latencies, every tool that has none of its own


class Latency:
    """How long calls take: as the user says, or else as they were recorded."""

    def __init__(self, given: Mapping[str, float], records: Iterable[Record]) -> None:
        durations = defaultdict(list)
        for record in records:
            if record.duration is not None and not record.hit:  # a hit's is the cache's own
                durations[record.tool].append(record.duration)
        self._given = given
        self.recorded = {tool: fmean(seconds) for tool, seconds in durations.items()}

    def of(self, tool: str) -> float | None:
        """Return the seconds that a call to this tool takes, if they are known."""
        return self._given.get(tool, self._given.get(ANY_TOOL, self.recorded.get(tool)))

    def saved(self, player: Player) -> float | None:
        """Return the seconds that a player's hits avoid, or None if no time is known.

        Each hit counts with its own recorded duration, unless the user gave its tool's latency.
        """
        total = 0.0
        for tool, counts in player.tools.items():
            own = [] if self._given.keys() & {tool, ANY_TOOL} else player.avoided.get(tool, [])
            total += sum(own) + (counts.hits - len(own)) * (self.of(tool) or 0.0)
        return total if self._given or self.recorded else None


@dataclass
class Payoff:
    """Whether semantic mode pays for its own latency on one tool, on this machine."""

    extra_right_hits: int
    extra_wrong_hits: int
    extra_seconds: float  # spent in the cache, over exact mode
    break_even_seconds: float | None  # it pays if a call to the tool takes longer than this
    pays: bool | None  # None if that depends on a latency which is not known


@dataclass
class Projection:
    """A year of traffic with the trace's mix of calls."""

    calls_avoided: int
    wrong_answers: int
    cost_saved: float
    hours_saved: float | None  # less the cache's own time; None if no latency is known


def payoff(tool: str, exact: Player, semantic: Player, latency: Latency) -> Payoff:
    """Set what semantic matching gains on one tool against the time that it takes."""
    before, after = exact.tools[tool], semantic.tools[tool]
    wrong = after.wrong - before.wrong
    right = after.hits - after.unchecked - (before.hits - before.unchecked) - wrong
    spent = [player.cache.ledger.tools[tool].overhead_seconds for player in (exact, semantic)]
    extra = max(spent[1] - spent[0], 0.0)
    pays: bool | None
    if right <= 0 or wrong > right:
        break_even, pays = None, False
    else:
        break_even, seconds = extra / right, latency.of(tool)
        pays = None if seconds is None else seconds > break_even
    return Payoff(
        extra_right_hits=right,
        extra_wrong_hits=wrong,
        extra_seconds=extra,
        break_even_seconds=break_even,
        pays=pays,
    )


def projection(player: Player, saved: float | None, scale: float) -> Projection:
    """Scale a player's hits and savings up to a year. `saved` is in seconds."""
    total = player.cache.ledger.total
    return Projection(
        calls_avoided=round(player.total.hits * scale),
        wrong_answers=round(player.total.wrong * scale),
        cost_saved=total.cost_saved * scale,
        hours_saved=None if saved is None else (saved - total.overhead_seconds) * scale / 3600,
    )
