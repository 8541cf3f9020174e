"""Playing recorded calls through one real cache, and scoring its hits against the recording."""

import contextlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from semcache.cache import Cache
from semcache.declaring.config import Config
from semcache.evaluation.traces.records import Record
from semcache.events import Event
from semcache.policy import Policy

KEPT = 20  # examples of wrong hits, and of refusals
ONE_CALLER = "(default)"
# These would reach outside the replay, or ask the recording for a call that it doesn't have.
_LIVE_OPTIONS = {
    "shadow",
    "shadow_pairs",
    "idempotency_store",
    "tenant",
    "user",
    "audit",
    "record",
    "record_results",
    "record_max_bytes",
}
_LIVE_SETTINGS = {
    "shadow",
    "refresh_ahead",
    "idempotency_key",
    "semantic",
    "audit",
    "probe",
    "files",
}


@dataclass
class Counts:
    reads: int = 0
    hits: int = 0
    wrong: int = 0
    semantic_hits: int = 0
    semantic_wrong: int = 0

    @property
    def error_rate(self) -> float | None:
        return self.semantic_wrong / self.semantic_hits if self.semantic_hits else None


@dataclass(order=True)
class Example:
    """A call, and the earlier call whose result it was given or refused."""

    similarity: float
    line: int
    tool: str = field(compare=False)
    reason: str = field(compare=False)
    args: Any = field(compare=False)
    source_line: int | None = field(compare=False)
    source_args: Any = field(compare=False)
    served: Any = field(compare=False, default=None)
    recorded: Any = field(compare=False, default=None)


class _RecordedError(Exception):
    pass


class Player:
    """`semantic` overrides settings of every semantic tool. None plays them as exact tools."""

    def __init__(self, config: Config, semantic: dict[str, Any] | None) -> None:
        self.total = Counts()
        self.tools: defaultdict[str, Counts] = defaultdict(Counts)
        self.reasons: Counter[str] = Counter()
        self.wrong_hits: list[Example] = []
        self.refusals: list[Example] = []
        self.timeline: list[tuple[int, bool]] = []  # each semantic hit: which read, and if wrong
        self._config = config
        self._now = 0.0
        self._events: list[Event] = []
        self._origins: dict[str | None, tuple[int, Any]] = {}
        options = {k: v for k, v in config.options.items() if k not in _LIVE_OPTIONS}
        options = {"seed": 0, **options, "explain": True}
        self.cache = Cache(clock=lambda: self._now, on_event=self._events.append, **options)
        for name, policy in config.tools.items():
            self.cache.declare(name, **_offline(policy, semantic))

    def play(self, record: Record) -> None:
        policy = self._config.tools.get(record.tool)
        is_read = policy is not None and policy.kind == "read"
        if is_read and not record.answered:
            return
        self._now = self._now if record.time is None else record.time
        self._events.clear()
        result = None
        with self._session(record), contextlib.suppress(_RecordedError):
            result = self.cache.call(record.tool, record.args, lambda: _recorded(record))
        if policy and is_read:
            event = next(event for event in self._events if event.outcome != "notice")
            self._score(record, policy, event, result)

    def _session(self, record: Record) -> Any:
        defaults = self._config.options
        return self.cache.session(
            tenant=record.tenant or defaults.get("tenant", ONE_CALLER),
            user=record.user or defaults.get("user", ONE_CALLER),
            id=record.session or ONE_CALLER,
        )

    def _score(self, record: Record, policy: Policy, event: Event, result: Any) -> None:
        hit, semantic = event.outcome == "hit", event.tier == "semantic"
        wrong = hit and (record.error or not _same(policy, result, record.result))
        for counts in (self.total, self.tools[record.tool]):
            counts.reads += 1
            counts.hits += hit
            counts.wrong += wrong
            counts.semantic_hits += semantic
            counts.semantic_wrong += semantic and wrong
        self.reasons[event.reason] += 1
        if semantic:
            self.timeline.append((self.total.reads, wrong))
        if wrong:
            recorded = "(an error)" if record.error else record.result
            _keep(self.wrong_hits, self._example(record, event, result, recorded))
        elif not hit and "refused" in (event.explanation or ""):
            _keep(self.refusals, self._example(record, event, None, None))
        if event.outcome == "miss" and not event.not_stored:
            self._origins[event.key] = (record.line, record.args)

    def _example(self, record: Record, event: Event, served: Any, recorded: Any) -> Example:
        exact = event.tier == "exact"
        line, args = self._origins.get(event.key if exact else event.source, (None, None))
        similarity = 1.0 if exact else round(event.similarity or 0.0, 4)
        reason = "same arguments, but the result had changed" if exact else event.explanation or ""
        where = similarity, record.line, record.tool
        return Example(*where, reason, record.args, line, args, served, recorded)


def play(records: Iterable[Record], config: Config) -> Player:
    """Exact caching alone, with no model. The counts are in `total` and `tools`."""
    player = Player(config, None)
    for record in records:
        player.play(record)
    return player


def _offline(policy: Policy, semantic: dict[str, Any] | None) -> dict[str, Any]:
    settings = {key: value for key, value in policy.given().items() if key not in _LIVE_SETTINGS}
    if policy.semantic and semantic is not None:
        settings["semantic"] = {**policy.semantic.given(), **semantic, "shadow": False}
    return settings


def _recorded(record: Record) -> Any:
    if record.error:
        raise _RecordedError
    return record.result


def _same(policy: Policy, served: Any, recorded: Any) -> bool:
    if served == recorded or repr(served) == repr(recorded):  # NaN doesn't equal itself
        return True
    return bool(policy.semantic and policy.semantic.same(served, recorded))


def _keep(worst: list[Example], example: Example) -> None:
    (heapq.heappush if len(worst) < KEPT else heapq.heappushpop)(worst, example)
