"""Playing recorded calls through one real cache, and scoring its hits against the recording."""

import contextlib
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from semcache.cache import Cache
from semcache.declaring.config import Config
from semcache.evaluation.replaying.running import RunningWrites
from semcache.evaluation.traces.records import Record
from semcache.events import Event
from semcache.policy import Policy

KEPT = 20  # examples of wrong hits, and of refusals
ONE_CALLER = "(default)"
_LONG_LEASE = 86_400.0  # leases are renewed in real time, which a replay outruns
PROBES = {"probe", "files"}  # they would look at today's world, not the recording's
# These would reach outside the replay, or ask the recording for a call that it doesn't have.
_LIVE_OPTIONS = {"shadow", "shadow_pairs", "idempotency_store", "tenant", "user", "audit"}
_LIVE_OPTIONS |= {"record", "record_results", "record_max_bytes"}
_LIVE_SETTINGS = {"shadow", "refresh_ahead", "idempotency_key", "semantic", "audit", *PROBES}
_LIVE_SETTINGS |= {"stale_if_error"}  # it saves no call


@dataclass
class Counts:
    reads: int = 0
    hits: int = 0
    wrong: int = 0
    semantic_hits: int = 0
    semantic_wrong: int = 0
    unchecked: int = 0  # hits where the recording has no answer of the tool's to compare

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
    file: str = field(compare=False, default="")
    source_file: str = field(compare=False, default="")


class Played(NamedTuple):
    """A write, or with a key, a read whose true result is known."""

    record: Record
    key: str | None = None
    stale: bool = False
    origin: Record | None = None  # the read whose result was served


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
        self.avoided: defaultdict[str, list[float]] = defaultdict(list)  # the durations of hits
        self.played: list[Played] = []
        self._running = RunningWrites(self._call)
        self._config = config
        self._now = 0.0
        self._events: list[Event] = []
        self._origins: dict[str | None, Record] = {}
        options = {k: v for k, v in config.options.items() if k not in _LIVE_OPTIONS}
        options = {"seed": 0, **options, "explain": True, "lease": _LONG_LEASE}
        self.cache = Cache(clock=lambda: self._now, on_event=self._events.append, **options)
        for name, policy in config.tools.items():
            self.cache.declare(name, **_offline(policy, semantic))

    def play(self, record: Record) -> None:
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

    def finish(self) -> None:
        self._running.advance(math.inf)

    def _call(self, record: Record, wait: Callable[[], object] = lambda: None) -> Any:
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
        hit, semantic = event.outcome == "hit", event.tier == "semantic"
        origin = self._origins.get(event.key if event.tier == "exact" else event.source)
        # A hash can't be compared with a result in full.
        checked = not record.hit and (record.error or not origin or origin.hashed == record.hashed)
        wrong = hit and checked and (record.error or not same(policy, result, record.result))
        for counts in (self.total, self.tools[record.tool]):
            counts.reads += 1
            counts.hits += hit
            counts.wrong += wrong
            counts.unchecked += hit and not checked
            counts.semantic_hits += semantic and checked
            counts.semantic_wrong += semantic and wrong
        self.reasons[event.reason] += 1
        if hit and not record.hit and record.duration is not None:
            self.avoided[record.tool].append(record.duration)
        if semantic and checked:
            self.timeline.append((self.total.reads, wrong))
        if wrong:
            recorded = "(an error)" if record.error else record.result
            _keep(self.wrong_hits, _example(record, origin, event, result, recorded))
        elif not hit and "refused" in (event.explanation or ""):
            _keep(self.refusals, _example(record, origin, event, None, None))
        if event.outcome == "miss" and not event.not_stored and not (record.error or record.hit):
            self._origins[event.key] = record
        if checked and event.key and not record.error:
            self.played.append(Played(record, event.key, wrong and not semantic, origin))


def _example(
    record: Record, origin: Record | None, event: Event, served: Any, recorded: Any
) -> Example:
    exact = event.tier == "exact"
    similarity = 1.0 if exact else round(event.similarity or 0.0, 4)
    reason = "same arguments, but the result had changed" if exact else event.explanation or ""
    where = similarity, record.line, record.tool
    line, args, file = (origin.line, origin.args, origin.file) if origin else (None, None, "")
    return Example(*where, reason, record.args, line, args, served, recorded, record.file, file)


def play(records: Iterable[Record], config: Config) -> Player:
    """Exact caching alone, with no model. The counts are in `total` and `tools`."""
    player = Player(config, None)
    for record in records:
        player.play(record)
    player.finish()
    return player


def _offline(policy: Policy, semantic: dict[str, Any] | None) -> dict[str, Any]:
    settings = {key: value for key, value in policy.given().items() if key not in _LIVE_SETTINGS}
    if policy.semantic and semantic is not None:
        settings["semantic"] = {**policy.semantic.given(), **semantic, "shadow": False}
    return settings


def same(policy: Policy, served: Any, recorded: Any) -> bool:
    if served == recorded or repr(served) == repr(recorded):  # NaN doesn't equal itself
        return True
    return bool(policy.semantic and policy.semantic.same(served, recorded))


def _keep(worst: list[Example], example: Example) -> None:
    (heapq.heappush if len(worst) < KEPT else heapq.heappushpop)(worst, example)
