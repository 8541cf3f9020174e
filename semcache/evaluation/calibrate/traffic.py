"""Sweeps a tool's threshold over recorded calls.

A hit stores nothing, so each threshold leaves other entries in the cache. Each is therefore played
through a cache of its own, and the caches share only their vectors.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from semcache.declaring.config import Config
from semcache.evaluation.calibrate import advice, binomial, scoring
from semcache.evaluation.calibrate.advice import ErrorLimit
from semcache.evaluation.calibrate.results import Group, Mistake, Row
from semcache.evaluation.replay.player import HitCounts, HitExample, Player
from semcache.evaluation.replay.variants import Memo, with_semantic
from semcache.evaluation.traces.records import Record
from semcache.keys import nested
from semcache.semantic.items import items_of
from semcache.semantic.matcher import Matcher
from semcache.semantic.settings import Semantic
from semcache.support import parallel
from semcache.support.words import counted

GUARD_THRESHOLDS = (0.70, 0.75, 0.80, 0.85, 0.90, 0.92, 0.95, 0.97, 0.99)
SEARCH_THRESHOLDS = (0.35, 0.45, 0.55, 0.65, 0.70, 0.75, 0.80, 0.85, 0.90, 0.99)
EXAMPLES = 10  # of false hits
_NO_JUDGE = {"max_error": None, "judge": None, "calibrated_on": None}
_EMBEDDING_STEPS = 3  # embedding a call takes about as long as playing it this many times
_WORTH_A_PROCESS = 200  # with fewer calls, starting processes takes longer than it saves


class _Played(NamedTuple):
    """What a tool's calls came to at one threshold."""

    counts: HitCounts
    exact_hits: int
    distinct_hits: int  # the distinct calls that had a semantic hit
    wrong_hits: list[HitExample]
    incomparable: str | None
    cosmetic: int


class _WeightedRow(NamedTuple):
    """The hits at one threshold. A call that is made again and again is one piece of evidence."""

    row: Row
    distinct_share: float  # of its hits, those that went to distinct calls


class ToolSweep:
    """Plays one tool's reads, and every write, at each threshold."""

    def __init__(self, tool: str, config: Config, records: Sequence[Record]) -> None:
        self.tool, settings = tool, config.tools[tool].semantic
        assert settings
        others = {
            name: policy.model_copy(update={"semantic": None})
            for name, policy in config.tools.items()
        }
        self._config = replace(config, tools=others | {tool: config.tools[tool]})
        self._settings, self._memo = settings, Memo()
        self._matcher = Matcher(
            Semantic(**self._memo.lend(settings.given() | _NO_JUDGE, reuse=True))
        )
        usual = SEARCH_THRESHOLDS if settings.search else GUARD_THRESHOLDS
        self._thresholds = sorted({*usual, settings.threshold})
        is_read = Player(self._config).cache.is_read
        self._records = [r for r in records if r.tool == tool or not is_read(r.tool, r.args)]
        self._played: dict[float, _Played] = {}

    @property
    def steps(self) -> int:
        """The work of `play`: each call is embedded, and then played at each threshold."""
        return len(self._records) * (_EMBEDDING_STEPS + len(self._thresholds))

    def play(self, progress: Callable[[int], None]) -> None:
        """Play the calls at every threshold. `progress` hears how many `steps` are done."""
        done = 0
        with ThreadPoolExecutor(parallel.cores()) as pool:
            for _ in pool.map(self._embed, self._records):
                progress(done := done + _EMBEDDING_STEPS)
        # A verifier's or a comparator's PyTorch model is slow in a forked process.
        has_model = self._settings.verifier or self._settings.same_result == "relevance"
        workers = 1 if has_model or len(self._records) < _WORTH_A_PROCESS else parallel.cores()
        jobs = [partial(self._play_at, self._thresholds[at::workers]) for at in range(workers)]
        for played in parallel.run_all(jobs, lambda steps: progress(done + steps)):
            self._played |= played

    def _embed(self, call: Record) -> None:
        """Fill the memo ahead of the replays, as the model can use every core."""
        settings, texts = self._settings, self._texts(call.args)
        if call.tool == self.tool and self._matcher.embed_all(texts) and settings.search:
            with suppress(Exception):  # the cache reports an `items` function that fails
                for item in items_of(call.result, settings.items):
                    self._matcher.embed_passage(item.text)

    def _play_at(self, thresholds: list[float], step: Callable[[], None]) -> dict[float, _Played]:
        """Play the calls through one cache for each of these thresholds.

        Each call goes to every cache before the next does, while its texts are still parsed.
        """
        players = {}
        for threshold in thresholds:
            served = with_semantic(self._config, {**_NO_JUDGE, "threshold": threshold})
            players[threshold] = Player(self._config, served, self._memo, baseline=True)
            players[threshold].cache.load_models()
        for record in self._records:
            for player in players.values():
                player.play(record)
                step()
        return {threshold: self._outcome(player) for threshold, player in players.items()}

    def _outcome(self, player: Player) -> _Played:
        player.finish()
        player.cache.close()
        counts = player.tools[self.tool]
        return _Played(
            counts=counts,
            exact_hits=player.reasons["same_arguments"],
            distinct_hits=len(player.semantic_calls),
            wrong_hits=player.wrong_hits,
            incomparable=player.incomparable.get(self.tool),
            cosmetic=player.cosmetic[self.tool],
        )

    def rows(self) -> dict[float, _WeightedRow]:
        """Return the hits at each threshold."""
        rows = {}
        for threshold in self._thresholds:
            played = self._played[threshold]
            counts, hits = played.counts, played.counts.semantic_hits
            wrong = counts.semantic_worse if self._by_labels else counts.semantic_wrong
            better = counts.semantic_better if self._by_labels else None
            row = _row(
                threshold,
                right=hits - wrong,
                wrong=wrong,
                calls=counts.reads - played.exact_hits,
                better=better,
            )
            rows[threshold] = _WeightedRow(row, played.distinct_hits / hits if hits else 1.0)
        return rows

    def group(self, budget: ErrorLimit) -> Group:
        """Return this tool's findings, with its worst false hits."""
        settings, model_signature = self._settings, self._matcher.model_signature
        group = _group(self.rows(), scoring.mode_of(settings), settings.threshold, budget)
        wrong = [] if self._by_labels else self._played[group.shown_at].wrong_hits
        examples = [
            Mistake(
                a=" | ".join(self._texts(hit.source_args or {})),
                b=" | ".join(self._texts(hit.args)),
                line=hit.line,
                similarity=hit.similarity,
                reason="wrong",
                detail="the recorded result differs",
            )
            for hit in sorted(wrong, reverse=True)
            if hit.args != hit.source_args
        ]
        return replace(group, model_signature=model_signature, false_hits=examples[:EXAMPLES])

    def notes(self) -> Iterator[str]:
        """Say how this tool's hits were judged, where that may surprise."""
        tool, played = self.tool, self._played[self._settings.threshold]
        if played.counts.labelled and not played.counts.useful_uncached:
            yield (
                f"{tool}: its labels were not used, as no result holds its call's `relevant` ids "
                "or `answer`. Spell them as the results do."
            )
        if self._by_labels:
            yield f"{tool}: a hit counts as wrong if the trace's labels say that it is worse."
        elif why := played.incomparable:
            yield f"{tool}: its comparator could not apply, so any difference is wrong: {why}."
        elif count := played.cosmetic:
            yield (
                f"{tool}: {counted(count, 'wrong hit')} differ only in scores, timings or order. "
                "Set `search = true` if it ranks items by relevance, or else give `same_result`."
            )
        if unchecked := played.counts.unchecked:
            yield f"{tool}: {counted(unchecked, 'hit')} could not be checked, and are left out."
        if self._settings.max_error:
            yield f"{tool} was played without its judge; `semcache replay` includes that."

    @property
    def _by_labels(self) -> bool:
        """True if the trace's labels judge the hits, and not the tool's comparator.

        Every read must have a label, since a hit always counts as right if its call has none.
        """
        counts = self._played[self._settings.threshold].counts
        return counts.labelled == counts.reads and counts.useful_uncached > 0

    def _texts(self, arguments: dict[str, object]) -> tuple[str, ...]:
        """Return the texts in a call's semantic fields."""
        texts = (nested.get(arguments, field) for field in self._settings.fields)
        return tuple(text for text in texts if isinstance(text, str))


def play(sweeps: Sequence[ToolSweep], progress: Callable[[int, int], None]) -> None:
    """Play each sweep in turn. `progress` hears of the steps done, and their total."""
    total, before = sum(sweep.steps for sweep in sweeps), 0

    def report(done: int) -> None:
        progress(before + done, total)

    for sweep in sweeps:
        sweep.play(report)
        before += sweep.steps


def overall(sweeps: Sequence[ToolSweep], groups: dict[str, Group], budget: ErrorLimit) -> Group:
    """Return the findings for all tools together, at the thresholds that all were played at."""
    if len(sweeps) == 1:
        return groups[sweeps[0].tool]
    tables = [sweep.rows() for sweep in sweeps]
    rows = {}
    for threshold in sorted(set(tables[0]).intersection(*tables)):
        parts = [table[threshold] for table in tables]
        row = _row(
            threshold,
            right=sum(part.row.right for part in parts),
            wrong=sum(part.row.wrong for part in parts),
            calls=sum(part.row.calls or 0 for part in parts),
        )
        rows[threshold] = _WeightedRow(row, min(part.distinct_share for part in parts))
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
    table: dict[float, _WeightedRow], mode: str, in_force: float, budget: ErrorLimit
) -> Group:
    """Bound the error rates by the hits of distinct calls, and recommend a threshold."""
    rows = [row for row, _ in table.values()]
    evidence = {at: (row.right * share, row.wrong * share) for at, (row, share) in table.items()}
    sweep = advice.sweep(rows, list(evidence.values()), rows[-1].calls or 0, in_force, budget)
    right, wrong = evidence[in_force]
    bound = binomial.upper_bound(right, wrong, 1 - budget.confidence)
    return Group(
        mode=mode,
        modes={mode: sweep},
        model_signature=None,
        advice=advice.words(sweep, mode, budget),
        check=advice.check(replace(table[in_force].row, bound=bound), budget),
        shown_at=sweep.recommended.threshold if sweep.recommended else in_force,
        false_hits=[],
    )
