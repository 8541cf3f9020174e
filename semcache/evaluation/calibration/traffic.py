"""Sweeping a tool's threshold over recorded calls.

A hit stores nothing, so each threshold leaves other entries in the cache. Each is therefore played
through a cache of its own, and the caches share only their vectors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from semcache.declaring.config import Config
from semcache.evaluation.calibration import advice, scoring, selection
from semcache.evaluation.calibration.advice import Budget
from semcache.evaluation.calibration.results import Example, Group, Row
from semcache.evaluation.replaying.player import Player
from semcache.evaluation.replaying.variants import Memo, with_semantic
from semcache.evaluation.traces.records import Record
from semcache.keys import nested
from semcache.semantic.matcher import Matcher
from semcache.support.words import counted

GUARD_THRESHOLDS = (0.70, 0.75, 0.80, 0.85, 0.90, 0.92, 0.95, 0.97, 0.99)
SEARCH_THRESHOLDS = (0.35, 0.45, 0.55, 0.60, 0.65, 0.70, 0.75, 0.80, 0.85, 0.90, 0.95, 0.99)
EXAMPLES = 10


class ToolSweep:
    """One tool's reads, and every write, played at each threshold."""

    def __init__(self, tool: str, config: Config, records: Sequence[Record]) -> None:
        self.tool, settings = tool, config.tools[tool].semantic
        assert settings
        self._settings = settings
        others = {
            name: policy.model_copy(update={"semantic": None})
            for name, policy in config.tools.items()
        }
        config = replace(config, tools=others | {tool: config.tools[tool]})
        usual = SEARCH_THRESHOLDS if settings.search else GUARD_THRESHOLDS
        memo, fixed = Memo(), {"max_error": None, "judge": None, "calibrated_on": None}
        self.players: dict[float, Player] = {}
        for threshold in sorted({*usual, settings.threshold}):
            served = with_semantic(config, {**fixed, "threshold": threshold})
            self.players[threshold] = Player(config, served, memo, baseline=True)
            self.players[threshold].cache.load_models()
        self._current = self.players[settings.threshold]
        cache = self._current.cache
        self.records = [r for r in records if r.tool == tool or not cache.is_read(r.tool, r.args)]

    def rows(self) -> dict[float, tuple[Row, float]]:
        """Each threshold's hits, and the share of them that went to distinct calls."""
        rows = {}
        for threshold, player in self.players.items():
            counts = player.tools[self.tool]
            hits = counts.semantic_hits
            wrong = counts.semantic_worse if self._by_labels else counts.semantic_wrong
            calls = counts.reads - player.reasons["same_arguments"]
            better = counts.semantic_better if self._by_labels else None
            distinct = len(player.semantic_calls) / hits if hits else 1.0
            rows[threshold] = _row(threshold, hits - wrong, wrong, calls, better), distinct
        return rows

    def group(self, budget: Budget) -> Group:
        settings = self._settings
        fingerprint = Matcher(settings.model_copy(update={"calibrated_on": None})).fingerprint
        group = _group(self.rows(), scoring.mode_of(settings), settings.threshold, budget)
        wrong = [] if self._by_labels else self.players[group.shown_at].wrong_hits
        examples = [
            Example(
                a=self._text(hit.source_args or {}),
                b=self._text(hit.args),
                line=hit.line,
                similarity=hit.similarity,
                reason="wrong",
                detail="the recorded result differs",
            )
            for hit in sorted(wrong, reverse=True)
            if hit.args != hit.source_args
        ]
        return replace(group, fingerprint=fingerprint, false_hits=examples[:EXAMPLES])

    def notes(self) -> Iterator[str]:
        tool, player = self.tool, self._current
        if player.tools[tool].labelled and not player.tools[tool].useful_uncached:
            yield (
                f"{tool}: its labels were not used, as no result holds its call's `relevant` ids "
                "or `answer`. Spell them as the results do."
            )
        if self._by_labels:
            yield f"{tool}: a hit counts as wrong if the trace's labels say that it is worse."
        elif why := player.incomparable.get(tool):
            yield f"{tool}: its comparator could not apply, so any difference is wrong: {why}."
        elif count := player.cosmetic[tool]:
            yield (
                f"{tool}: {counted(count, 'wrong hit')} differ only in scores, timings or order. "
                "Set `search = true` if it ranks items by relevance, or else give `same_result`."
            )
        if unchecked := player.tools[tool].unchecked:
            yield f"{tool}: {counted(unchecked, 'hit')} could not be checked, and are left out."
        if self._settings.max_error:
            yield f"{tool} was played without its judge; `semcache replay` includes that."

    @property
    def _by_labels(self) -> bool:
        """A hit always counts as right if its call has no label, or one that matches nothing."""
        counts = self._current.tools[self.tool]
        return counts.labelled == counts.reads and counts.useful_uncached > 0

    def _text(self, arguments: dict[str, object]) -> str:
        texts = (nested.get(arguments, field) for field in self._settings.fields)
        return " | ".join(text for text in texts if isinstance(text, str))


def play(sweeps: Sequence[ToolSweep], progress: Callable[[int, int], None]) -> None:
    """Each call goes to every cache before the next does, while its texts are still parsed."""
    total, done = sum(len(sweep.records) for sweep in sweeps), 0
    for sweep in sweeps:
        for record in sweep.records:
            for player in sweep.players.values():
                player.play(record)
            progress(done := done + 1, total)
        for player in sweep.players.values():
            player.finish()
            player.cache.close()


def overall(sweeps: Sequence[ToolSweep], groups: dict[str, Group], budget: Budget) -> Group:
    """All tools together, at the thresholds that each of them was played at."""
    if len(sweeps) == 1:
        return groups[sweeps[0].tool]
    tables = [sweep.rows() for sweep in sweeps]
    rows = {}
    for threshold in sorted(set(tables[0]).intersection(*tables)):
        parts = [table[threshold] for table in tables]
        right, wrong = sum(row.right for row, _ in parts), sum(row.wrong for row, _ in parts)
        calls = sum(row.calls or 0 for row, _ in parts)
        rows[threshold] = _row(threshold, right, wrong, calls), min(share for _, share in parts)
    in_force = max(group.check.row.threshold for group in groups.values())
    return _group(rows, "configured", min(rows, key=lambda at: abs(at - in_force)), budget)


def _row(threshold: float, right: int, wrong: int, calls: int, better: int | None = None) -> Row:
    return Row(
        threshold=threshold,
        right=right,
        wrong=wrong,
        hit_rate=right / calls if calls else None,
        error_rate=wrong / (right + wrong) if right + wrong else None,
        bound=1.0,
        calls=calls,
        better=better,
    )


def _group(
    table: dict[float, tuple[Row, float]], mode: str, in_force: float, budget: Budget
) -> Group:
    """A call that is made again and again is one piece of evidence, not many."""
    rows = [row for row, _ in table.values()]
    evidence = {at: (row.right * share, row.wrong * share) for at, (row, share) in table.items()}
    sweep = advice.sweep(rows, list(evidence.values()), rows[-1].calls or 0, in_force, budget)
    bound = selection.upper_bound(*evidence[in_force], 1 - budget.confidence)
    return Group(
        mode=mode,
        modes={mode: sweep},
        fingerprint=None,
        advice=advice.words(sweep, mode, budget),
        check=advice.check(replace(table[in_force][0], bound=bound), budget),
        shown_at=sweep.recommended.threshold if sweep.recommended else in_force,
        false_hits=[],
    )
