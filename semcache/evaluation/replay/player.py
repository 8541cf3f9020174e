"""Plays recorded calls through one real cache, and scores its hits against the recording."""

import contextlib
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from semcache.cache import Cache
from semcache.declaring.config import Config
from semcache.evaluation.replay import labels, verdicts
from semcache.evaluation.replay.running import RunningWrites
from semcache.evaluation.replay.variants import Memo
from semcache.evaluation.traces.records import Record
from semcache.events import Event
from semcache.keys import nested
from semcache.policy import Policy
from semcache.reasons import Reason
from semcache.semantic.comparators import NotComparable

KEPT = 20  # examples of wrong hits, and of refusals
ONE_CALLER = "(default)"  # the tenant, user or session of a call that names none
_LONG_LEASE = 86_400.0  # leases are renewed in real time, which a replay outruns
PROBES = {"probe", "files"}  # they would look at today's world, not the recording's
# These would reach outside the replay, or ask the recording for a call that it doesn't have.
_LIVE_OPTIONS = {"shadow", "shadow_pairs", "idempotency_store", "tenant", "user", "audit"}
_LIVE_OPTIONS |= {"record", "record_results", "record_max_bytes"}
_LIVE_SETTINGS = {"shadow", "refresh_ahead", "idempotency_key", "semantic", "audit", *PROBES}
_LIVE_SETTINGS |= {"stale_if_error"}  # it saves no call


@dataclass
class HitCounts:
    """The reads of one tool or of all, and what became of them."""

    reads: int = 0
    hits: int = 0
    wrong: int = 0
    semantic_hits: int = 0
    semantic_wrong: int = 0
    unchecked: int = 0  # hits where the recording has no answer of the tool's to compare
    # Of the reads that have labels:
    labelled: int = 0
    useful: int = 0  # those that got a useful result
    useful_uncached: int = 0  # those whose own result was useful
    worse: int = 0  # hits that were not useful, where the call's own result was
    better: int = 0  # and the reverse
    semantic_worse: int = 0
    semantic_better: int = 0

    @property
    def error_rate(self) -> float | None:
        """The share of semantic hits that were wrong, or None if there were none."""
        return self.semantic_wrong / self.semantic_hits if self.semantic_hits else None


@dataclass(order=True)
class HitExample:
    """A wrong hit or a refusal: a call, and the earlier call whose result was in question."""

    similarity: float
    line: int
    tool: str = field(compare=False)
    reason: str = field(compare=False)
    args: Any = field(compare=False)
    source_line: int | None = field(compare=False)
    source_args: Any = field(compare=False)
    served: Any = field(compare=False, default=None)
    recorded: Any = field(compare=False, default=None)
    file: str = field(compare=False, default="")
    source_file: str = field(compare=False, default="")


class Played(NamedTuple):
    """A call as evidence for `stale_hits`: a write, or a read whose true result is known."""

    record: Record
    key: str | None = None  # a read's cache key; None for a write
    stale: bool = False  # it was a wrong exact hit
    origin: Record | None = None  # the read whose result was served


class _RecordedError(Exception):
    """Raised in place of a result that the cache must not store."""


class Player:
    """A cache in memory that is fed recorded calls, with the counts of what it did.

    It plays the policies of `served`, and scores the hits by the comparators of `config`. Without
    `served`, it plays `config` with every tool matched exactly. A `baseline` is played for its
    counts alone, so it keeps no evidence about stale hits, and takes vectors from the `memo`.
    """

    def __init__(
        self,
        config: Config,
        served: Config | None = None,
        memo: Memo | None = None,
        *,
        baseline: bool = False,
    ) -> None:
        self.total = HitCounts()
        self.tools: defaultdict[str, HitCounts] = defaultdict(HitCounts)
        self.reasons: Counter[Reason] = Counter()
        self.wrong_hits: list[HitExample] = []
        self.refusals: list[HitExample] = []
        self.timeline: list[tuple[int, bool]] = []  # each semantic hit: which read, and if wrong
        self.avoided: defaultdict[str, list[float]] = defaultdict(list)  # the durations of hits
        self.played: list[Played] = []
        self.cosmetic: Counter[str] = Counter()  # wrong hits that differ in scores or order alone
        self.incomparable: dict[str, str] = {}  # why a tool's comparator could not always apply
        self.semantic_calls: set[str | None] = set()  # the distinct calls that had a semantic hit
        self._memo, self._baseline = memo or Memo(), baseline
        self._running = RunningWrites(self._call)
        self._config = config
        self._now = 0.0
        self._events: list[Event] = []
        self._origins: dict[str | None, Record] = {}  # by key, the read that was stored
        options = {k: v for k, v in config.options.items() if k not in _LIVE_OPTIONS}
        options = {"seed": 0, **options, "explain": not baseline, "lease": _LONG_LEASE}
        self.cache = Cache(clock=lambda: self._now, on_event=self._events.append, **options)
        for name, policy in (served or config).tools.items():
            settings = {k: v for k, v in policy.given().items() if k not in _LIVE_SETTINGS}
            if policy.semantic and served:
                semantic = {**policy.semantic.given(), "shadow": False}
                settings["semantic"] = self._memo.lend(semantic, reuse=baseline)
            self.cache.declare(name, **settings)
        # In service this work is done between calls, so it must not be timed as part of one.
        runtime = self.cache._runtime
        self._backlog = runtime.semantic.backlog if runtime.has_semantic else None
        if self._backlog:
            self._backlog.threaded = False

    def play(self, record: Record) -> None:
        """Make one call at its recorded time. A read whose result is unknown is skipped."""
        policy = self._config.tools.get(record.tool)
        if record.time is not None:
            self._now = record.time
            self._running.advance(self._now)
        if policy is None or not self.cache.is_read(record.tool, record.args):
            self._call(record)
            self._running.add(record)
            self.played.append(Played(record))
        elif record.answered:
            self._running.before_read(self._now)
            self._events.clear()
            result = self._call(record)
            event = next(event for event in self._events if event.outcome != "notice")
            self._score(record, policy, event, result)
            if self._backlog:
                self._backlog.finish()

    def finish(self) -> None:
        """End the writes that are still running."""
        self._running.advance(math.inf)

    def _call(self, record: Record, wait: Callable[[], object] = lambda: None) -> Any:
        """Call the cache as the recorded caller, with a tool that returns the recorded result."""

        def tool() -> Any:
            wait()
            # What a cache answered may have been stale. It is not stored, and teaches no judge.
            if record.error or record.hit:
                raise _RecordedError
            return record.result

        defaults = self._config.options
        session = self.cache.session(
            tenant=record.tenant or defaults.get("tenant", ONE_CALLER),
            user=record.user or defaults.get("user", ONE_CALLER),
            id=record.session or ONE_CALLER,
            vary=record.vary,
        )
        with session, contextlib.suppress(_RecordedError):
            return self.cache.call(record.tool, record.args, tool)

    def _score(self, record: Record, policy: Policy, event: Event, result: Any) -> None:
        """Count a read, and check a hit against what the tool said in the recording."""
        hit, semantic = event.outcome == "hit", event.tier == "semantic"
        origin = self._origins.get(event.key if event.tier == "exact" else event.source)
        # A hash can't be compared with a result in full.
        checked = not record.hit and (record.error or not origin or origin.hashed == record.hashed)
        failed = verdicts.is_failure(policy, record) if hit or not self._baseline else False
        checked = checked and not (failed and verdicts.says_nothing_of_the_data(policy, record))
        wrong = hit and checked and (failed or not self._same(policy, result, record, origin))
        for counts in (self.total, self.tools[record.tool]):
            counts.reads += 1
            counts.hits += hit
            counts.wrong += wrong
            counts.unchecked += hit and not checked
            counts.semantic_hits += semantic and checked
            counts.semantic_wrong += semantic and wrong
        if labels.is_labelled(record) and not (record.hit or record.hashed):
            self._score_by_labels(record, result if hit else record.result, semantic)
        self.reasons[event.reason] += 1
        if hit and not record.hit and record.duration is not None:
            self.avoided[record.tool].append(record.duration)
        if semantic and checked:
            self.timeline.append((self.total.reads, wrong))
            self.semantic_calls.add(event.key)
        if event.outcome == "miss" and not event.not_stored and not (record.error or record.hit):
            self._origins[event.key] = record
        if wrong and not failed and verdicts.differ_only_in_scores_or_order(result, record.result):
            self.cosmetic[record.tool] += 1
            checked = False  # no write or lifetime is to blame
        if wrong:
            recorded = "(an error)" if record.error else record.result
            _keep(self.wrong_hits, _example(record, origin, event, result, recorded))
        elif not hit and "refused" in (event.explanation or ""):
            _keep(self.refusals, _example(record, origin, event))
        if checked and event.key and not failed and not self._baseline:
            # Calls with one key may differ in their limit, and so in their results.
            key = event.key
            if policy.limit:
                key += f" {nested.get(record.args, policy.limit)}"
            self.played.append(Played(record, key, stale=wrong and not semantic, origin=origin))

    def _same(self, policy: Policy, served: Any, record: Record, origin: Record | None) -> bool:
        """Return True if a served result agrees with the recorded one, by the tool's comparator.

        Where the comparator can't apply, any difference counts, and the summary says so.
        """
        known = self._memo.verdicts if origin else {}
        pair = id(policy), id(origin), id(record)
        try:
            if pair not in known:
                known[pair] = verdicts.same(policy, served, record)
        except NotComparable as error:
            self.incomparable[record.tool] = str(error)
        return known.get(pair, False)

    def _score_by_labels(self, record: Record, result: Any, semantic: bool) -> None:
        """Count whether the result that a call got was useful, beside its own."""
        own = labels.is_useful(record.result, record)
        got = own if result is record.result else labels.is_useful(result, record)
        for counts in (self.total, self.tools[record.tool]):
            counts.labelled += 1
            counts.useful += got
            counts.useful_uncached += own
            counts.worse += own and not got
            counts.better += got and not own
            counts.semantic_worse += semantic and own and not got
            counts.semantic_better += semantic and got and not own


def _example(
    record: Record, origin: Record | None, event: Event, served: Any = None, recorded: Any = None
) -> HitExample:
    exact = event.tier == "exact"
    return HitExample(
        similarity=1.0 if exact else round(event.similarity or 0.0, 4),
        line=record.line,
        tool=record.tool,
        reason="same arguments, but the result had changed" if exact else event.explanation or "",
        args=record.args,
        source_line=origin.line if origin else None,
        source_args=origin.args if origin else None,
        served=served,
        recorded=recorded,
        file=record.file,
        source_file=origin.file if origin else "",
    )


def play(records: Iterable[Record], config: Config) -> Player:
    """Play the calls with exact matching alone, which needs no model.

    The counts are in the player's `total` and `tools`.
    """
    player = Player(config)
    for record in records:
        player.play(record)
    player.finish()
    return player


def _keep(worst: list[HitExample], example: HitExample) -> None:
    """Add an example to a heap that keeps only those with the highest similarity."""
    if len(worst) < KEPT:
        heapq.heappush(worst, example)
    else:
        heapq.heappushpop(worst, example)
