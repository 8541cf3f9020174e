"""What a calibration found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from semcache.evaluation.calibration.scoring import Outcome
from semcache.evaluation.calibration.selection import MARKED

CAVEAT = (
    "Of thresholds with the same hits, the strictest is chosen. The bound is the highest plausible "
    "error rate, for pairs like those given. A full cache offers more ways to be wrong, "
    "so confirm the rate on real traffic with `semcache replay` or shadow mode."
)
MODE_NAMES = {
    "cosine": "cosine alone",
    "guard": "with the guard",
    "verifier": "with the verifier",
    "configured": "as configured",  # for all tools together, when their modes differ
}


@dataclass(frozen=True)
class Row:
    """Some pairs at one threshold."""

    threshold: float
    same: int
    different: int
    right: int
    wrong: int
    hit_rate: float | None  # right hits as a share of the same pairs
    error_rate: float | None  # wrong hits as a share of all hits
    bound: float  # an upper confidence bound on the error rate


@dataclass(frozen=True)
class Sweep:
    rows: list[Row]
    recommended: Row | None
    more_pairs: int | None  # about how many would qualify a threshold, if none does and more could

    def notable(self) -> list[tuple[Row, str]]:
        """The rows to show in a short table, each with a remark."""
        remarks = dict.fromkeys((0.70, 0.80), "") | dict(
            zip(MARKED, ("default", "strict"), strict=True)
        )
        if self.recommended:
            remarks[self.recommended.threshold] = "best within budget"
        return [(row, remarks[row.threshold]) for row in self.rows if row.threshold in remarks]

    def to_dict(self) -> dict[str, Any]:
        return {
            "sweep": [asdict(row) for row in self.rows],
            "recommended": self.recommended and asdict(self.recommended),
            "more_pairs": self.more_pairs,
        }


@dataclass(frozen=True)
class Example:
    a: str
    b: str
    line: int
    similarity: float | None
    reason: str
    detail: str


@dataclass(frozen=True)
class Check:
    """The configured threshold by itself, so its bound needs no allowance for trying many."""

    row: Row
    passed: bool
    message: str


@dataclass(frozen=True)
class Group:
    """One tool's pairs, or all of them."""

    mode: str  # the one that would serve; the rest of the fields are about it
    modes: dict[str, Sweep]
    fingerprint: str | None  # None for tools that use different models
    advice: str
    check: Check
    shown_at: float  # the threshold of the fields below: the recommended, or else the configured
    kinds: dict[str, Row]
    false_hits: list[Example]
    misses: list[Example]
    outcomes: list[Outcome] = field(repr=False)

    @property
    def sweep(self) -> list[Row]:
        return self.modes[self.mode].rows

    @property
    def recommended(self) -> Row | None:
        return self.modes[self.mode].recommended

    @property
    def same(self) -> int:
        return self.sweep[0].same

    @property
    def different(self) -> int:
        return self.sweep[0].different

    def to_dict(self) -> dict[str, Any]:
        return {
            "pairs": len(self.outcomes),
            "mode": self.mode,
            "fingerprint": self.fingerprint,
            **self.modes[self.mode].to_dict(),
            "advice": self.advice,
            "check": asdict(self.check),
            "modes": {mode: sweep.to_dict() for mode, sweep in self.modes.items()},
            "kinds": {kind: asdict(row) for kind, row in self.kinds.items()},
            "false_hits": [asdict(example) for example in self.false_hits],
            "misses": [asdict(example) for example in self.misses],
        }


@dataclass(frozen=True)
class Calibration:
    max_error: float
    confidence: float
    overall: Group
    tools: dict[str, Group]  # pairs that name no tool are under ""
    notes: list[str]

    @property
    def sweep(self) -> list[Row]:
        return self.overall.sweep

    @property
    def recommended(self) -> Row | None:
        return self.overall.recommended

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "format": 1,
            "max_error": self.max_error,
            "confidence": self.confidence,
            **self.overall.to_dict(),
            "tools": {name: group.to_dict() for name, group in self.tools.items() if name},
            "notes": self.notes,
            "caveat": CAVEAT,
        }
