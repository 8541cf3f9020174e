"""What `calibrate` and `calibrate_trace` return."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from semcache.evaluation.calibrate.scoring import PairOutcome
from semcache.evaluation.calibrate.selection import MARKED
from semcache.reasons import Reason

PAIRS_CAVEAT = (
    "Of thresholds with the same hits, the one nearest to that in force is chosen. The bound is "
    "the highest plausible error rate, for pairs like those given. A full cache offers more ways "
    "to be wrong, so confirm the rate by calibrating on a trace of real traffic."
)
TRACE_CAVEAT = (
    "Each threshold was played through a real cache that started empty. The bound is the highest "
    "plausible error rate if future calls are like these, and if distinct calls go wrong "
    "independently. Hits on one cached result tend to be right or wrong together, so leave some "
    "room, and check a later trace with `--check`."
)
_SHORT_TABLE = 16  # rows
MODE_NAMES = {
    "cosine": "cosine alone",
    "guard": "with the guard",
    "search": "in search mode",
    "verifier": "with the verifier",
    "configured": "as configured",  # for all tools together, when their modes differ
}


@dataclass(frozen=True)
class Row:
    """The semantic hits at one threshold."""

    threshold: float
    right: int
    wrong: int
    hit_rate: float | None  # right hits as a share of the same pairs, or of a trace's `calls`
    error_rate: float | None  # wrong hits as a share of all hits
    bound: float  # an upper confidence bound on the error rate
    # Of pairs:
    same: int | None = None
    different: int | None = None
    # Of a trace:
    calls: int | None = None  # the reads that were no exact hit
    better: int | None = None  # by its labels, hits that were useful where the tool's result wasn't

    def to_dict(self) -> dict[str, Any]:
        always = ("hit_rate", "error_rate")
        return {k: v for k, v in asdict(self).items() if v is not None or k in always}


@dataclass(frozen=True)
class Sweep:
    """The hits at every threshold in one mode, and the threshold to use."""

    rows: list[Row]
    recommended: Row | None
    # About how many more pairs or calls would qualify a threshold, if none does and more could.
    more_pairs: int | None
    in_force: float  # the configured threshold

    def notable(self) -> list[tuple[Row, str]]:
        """Return the rows to show in a short table, each with a remark."""
        is_short = len(self.rows) <= _SHORT_TABLE
        shown = [row.threshold for row in self.rows] if is_short else (0.70, 0.80, *MARKED)
        remarks = dict.fromkeys(shown, "") | {self.in_force: "in force"}
        if best := self.recommended:
            also = ", and in force" if best.threshold == self.in_force else ""
            remarks[best.threshold] = f"best within budget{also}"
        return [(row, remarks[row.threshold]) for row in self.rows if row.threshold in remarks]

    def to_dict(self) -> dict[str, Any]:
        return {
            "sweep": [row.to_dict() for row in self.rows],
            "recommended": self.recommended and self.recommended.to_dict(),
            "more_pairs": self.more_pairs,
        }


@dataclass(frozen=True)
class Mistake:
    """Two texts that hit though they differ, or missed though they are the same."""

    a: str
    b: str
    line: int
    similarity: float | None
    reason: Reason | Literal["wrong"]  # "wrong" marks a replayed hit whose result differs
    detail: str


@dataclass(frozen=True)
class Check:
    """Whether the configured threshold keeps within the budget."""

    row: Row
    passed: bool
    message: str


@dataclass(frozen=True)
class Group:
    """The findings for one tool's pairs or calls, or for those of all tools."""

    mode: str  # the one that would serve; the rest of the fields are about it
    modes: dict[str, Sweep]
    model_signature: str | None  # None for tools that use different models
    advice: str
    check: Check
    shown_at: float  # the threshold of the fields below: the recommended, or else the configured
    false_hits: list[Mistake]
    # Pairs alone have these.
    misses: list[Mistake] = field(default_factory=list)
    kinds: dict[str, Row] = field(default_factory=dict)
    outcomes: list[PairOutcome] = field(default_factory=list, repr=False)

    @property
    def sweep(self) -> list[Row]:
        return self.modes[self.mode].rows

    @property
    def recommended(self) -> Row | None:
        return self.modes[self.mode].recommended

    @property
    def same(self) -> int:
        return self.sweep[0].same or 0

    @property
    def different(self) -> int:
        return self.sweep[0].different or 0

    def to_dict(self) -> dict[str, Any]:
        return {
            **({"pairs": len(self.outcomes)} if self.outcomes else {"calls": self.sweep[-1].calls}),
            "mode": self.mode,
            "fingerprint": self.model_signature,
            **self.modes[self.mode].to_dict(),
            "advice": self.advice,
            "check": asdict(self.check) | {"row": self.check.row.to_dict()},
            "modes": {mode: sweep.to_dict() for mode, sweep in self.modes.items()},
            "kinds": {kind: row.to_dict() for kind, row in self.kinds.items()},
            "false_hits": [asdict(example) for example in self.false_hits],
            "misses": [asdict(example) for example in self.misses],
        }


@dataclass(frozen=True)
class Calibration:
    """The findings for all tools together, and for each."""

    max_error: float
    confidence: float
    overall: Group
    tools: dict[str, Group]  # pairs that name no tool are under ""
    notes: list[str]

    @property
    def is_trace(self) -> bool:
        return not self.overall.outcomes

    @property
    def caveat(self) -> str:
        """What the bound does not promise."""
        return TRACE_CAVEAT if self.is_trace else PAIRS_CAVEAT

    @property
    def sweep(self) -> list[Row]:
        """The hits of all tools together, at each threshold."""
        return self.overall.sweep

    @property
    def recommended(self) -> Row | None:
        """The best threshold for all tools together, or None if none keeps within the budget."""
        return self.overall.recommended

    def to_dict(self) -> dict[str, Any]:
        """Return what `semcache calibrate --json` prints."""
        return {
            "format": 1,
            "source": "trace" if self.is_trace else "pairs",
            "max_error": self.max_error,
            "confidence": self.confidence,
            **self.overall.to_dict(),
            "tools": {name: group.to_dict() for name, group in self.tools.items() if name},
            "notes": self.notes,
            "caveat": self.caveat,
        }
