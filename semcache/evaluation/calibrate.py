"""Finding which threshold is safe for a tool, from labelled pairs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from semcache.errors import InputError
from semcache.evaluation.calibration import scoring, tally
from semcache.evaluation.calibration.pairs import Pair, read_pairs
from semcache.evaluation.calibration.results import Calibration, Group
from semcache.evaluation.calibration.scoring import Outcome
from semcache.semantic.settings import Semantic
from semcache.support.words import counted

DEFAULTS = Semantic("text")


def calibrate(
    pairs: str | os.PathLike[str] | Iterable[Pair | tuple[str, str, bool]],
    semantic: Semantic | Mapping[str, Semantic] = DEFAULTS,
    *,
    max_error: float = 0.05,
    confidence: float = 0.9,
    progress: Callable[[int], None] = lambda pairs: None,
) -> Calibration:
    """Sweep the thresholds over a file or list of pairs, for each tool and for all together.

    `semantic` is the settings to serve with, or each tool's by name. `progress` is called with
    the number of pairs done since its last call.
    """
    budget = tally.Budget(max_error=max_error, confidence=confidence)
    listed, notes = read_pairs(pairs) if isinstance(pairs, str | os.PathLike) else _given(pairs)
    by_tool = defaultdict(list)
    for pair in listed:
        by_tool[pair.tool].append(pair)

    tools: dict[str, Group] = {}
    pooled: dict[str, list[Outcome]] = defaultdict(list)
    for tool, members in by_tool.items():
        settings = semantic if isinstance(semantic, Semantic) else semantic.get(tool, DEFAULTS)
        matchers, mode = scoring.matchers(settings), scoring.mode_of(settings)
        outcomes = scoring.score(members, matchers, progress)
        fingerprint = matchers[mode].fingerprint
        tools[tool] = tally.group(outcomes, mode, settings.threshold, fingerprint, budget)
        for name, scored in outcomes.items():
            pooled[name] += scored
        if settings.calibrated_on not in (None, fingerprint):
            notes.append(
                f"The threshold of {tool or 'the tool'} was set on another model or rules."
            )

    overall = _overall(list(tools.values()), pooled, budget)
    return Calibration(max_error, confidence, overall, tools, notes + _doubts(overall.outcomes))


def _given(rows: Iterable[Any]) -> tuple[list[Pair], list[str]]:
    pairs = []
    for number, row in enumerate(rows, 1):
        match row:
            case [str(), str(), same, *rest] if same in (True, False) and len(rest) <= 3:
                pairs.append(Pair(*row)._replace(same=bool(same)))
            case _:
                raise InputError(f"pair {number} must be (text, text, True or False): {row!r:.80}")
    if not pairs:
        raise InputError("there are no pairs")
    return pairs, []


def _overall(groups: list[Group], pooled: dict[str, list[Outcome]], budget: tally.Budget) -> Group:
    if len(groups) == 1:
        return groups[0]
    served = [one for group in groups for one in group.outcomes]
    mode = _shared([group.mode for group in groups], "configured")
    modes = {name: scored for name, scored in pooled.items() if len(scored) == len(served)}
    threshold = _shared([group.check.row.threshold for group in groups], DEFAULTS.threshold)
    fingerprint = _shared([group.fingerprint for group in groups], None)
    return tally.group(modes | {mode: served}, mode, threshold, fingerprint, budget)


def _shared(values: list[Any], otherwise: Any) -> Any:
    return values[0] if len(set(values)) == 1 else otherwise


def _doubts(outcomes: Sequence[Outcome]) -> list[str]:
    """Notes on pairs that were counted, but that the user should know of."""
    found: dict[str, list[int]] = defaultdict(list)
    labels: dict[tuple[str, ...], bool] = {}
    for pair, _, _, reason, _ in outcomes:
        key = (pair.tool, *sorted((pair.a, pair.b)))
        if key in labels and labels[key] != pair.same:
            found["with the opposite label of an earlier copy"].append(pair.line)
        elif key in labels:
            found["seen before, which makes the bound look surer than it is"].append(pair.line)
        labels.setdefault(key, pair.same)
        if pair.a == pair.b:
            found["of identical texts, which the exact tier would serve"].append(pair.line)
        if reason == "text_unsupported":
            why = "too long for the model or with characters unknown to it, counted as missed"
            found[f"{why} (`semcache models` lists a multilingual one)"].append(pair.line)
        if reason == "verifier_failed":
            found["on which the verifier failed, counted as missed"].append(pair.line)
    return [
        f"{counted(len(lines), 'pair')} {what}"
        + (f"; the first is on line {min(lines)}." if min(lines) else ".")
        for what, lines in found.items()
    ]
