"""Finds the similarity threshold that is safe for a tool: `semcache calibrate`.

The evidence is labelled pairs (`pairs`, `scoring`, `tally`) or recorded calls (`traffic`). Either
way, `selection` bounds each threshold's error rate and chooses one, and `advice` puts the choice
into words.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from semcache.declaring.config import Config, load_config
from semcache.errors import ConfigError, InputError
from semcache.evaluation.calibrate import scoring, tally, traffic
from semcache.evaluation.calibrate.advice import ErrorLimit
from semcache.evaluation.calibrate.pairs import Pair, read_pairs
from semcache.evaluation.calibrate.results import Calibration, Group
from semcache.evaluation.calibrate.scoring import PairOutcome
from semcache.evaluation.traces.files import Paths
from semcache.evaluation.traces.reading import read_calls
from semcache.semantic.settings import Semantic
from semcache.support.validation import suggestion
from semcache.support.words import counted

DEFAULTS = Semantic("text")  # the settings of a tool that has none of its own


def calibrate(
    pairs: str | os.PathLike[str] | Iterable[Pair | tuple[str, str, bool]],
    semantic: Semantic | Mapping[str, Semantic] = DEFAULTS,
    *,
    max_error: float = 0.05,
    confidence: float = 0.9,
    progress: Callable[[int], None] = lambda pairs: None,
) -> Calibration:
    """Find the threshold with the most right hits within an error budget, from labelled pairs.

    Each threshold from 0.70 to 0.99 is tried, for each tool and for all tools together. A tool in
    search mode needs `calibrate_trace`, since pairs have no results.

    Args:
        pairs: A JSON Lines, CSV or TSV file, or tuples of two texts and whether they ask the same.
        semantic: The settings that will serve hits, or each tool's by its name.
        max_error: The share of semantic hits that may be wrong.
        confidence: How sure it must be that the error rate is within `max_error`.
        progress: Called with the number of pairs that were scored since its last call.

    Returns:
        The best threshold in `recommended`, which is None if none qualifies, and the hits at every
        threshold in `sweep`. `tools` has the same for each tool.

    Raises:
        InputError: If the pairs can't be read, or a tool is in search mode.

    Example:
        ```python
        result = calibrate("pairs.csv", Semantic("question"), max_error=0.02)
        print(result.overall.advice)
        ```
    """
    budget = ErrorLimit(max_error=max_error, confidence=confidence)
    listed, notes = read_pairs(pairs) if isinstance(pairs, str | os.PathLike) else _given(pairs)
    by_tool = defaultdict(list)
    for pair in listed:
        by_tool[pair.tool].append(pair)

    tools: dict[str, Group] = {}
    pooled: dict[str, list[PairOutcome]] = defaultdict(list)
    for tool, members in by_tool.items():
        settings = semantic if isinstance(semantic, Semantic) else semantic.get(tool, DEFAULTS)
        if settings.search:
            raise InputError(
                f"{tool or 'the tool'} is in search mode, which looks at results, and pairs have "
                "none. Calibrate it on a trace, as Cache(record=...) writes"
            )
        matchers, mode = scoring.matchers(settings), scoring.mode_of(settings)
        outcomes = scoring.score(members, matchers, progress)
        model_signature = matchers[mode].model_signature
        tools[tool] = tally.group(outcomes, mode, settings.threshold, model_signature, budget)
        for name, scored in outcomes.items():
            pooled[name] += scored
        if settings.calibrated_on not in (None, model_signature):
            notes.append(
                f"The threshold of {tool or 'the tool'} was set on another model or rules."
            )

    overall = _overall(list(tools.values()), pooled, budget)
    return Calibration(
        max_error=max_error,
        confidence=confidence,
        overall=overall,
        tools=tools,
        notes=notes + _doubts(overall.outcomes),
    )


def calibrate_trace(
    trace: Paths,
    config: str | os.PathLike[str] | Config,
    *,
    tool: str | None = None,
    max_error: float = 0.05,
    confidence: float = 0.9,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Calibration:
    """Find the threshold with the most right hits within an error budget, from recorded calls.

    The calls are played through a real cache at each threshold. A hit is wrong by the trace's
    labels if it has them, and otherwise by the tool's comparator.

    Args:
        trace: A file or folder of recorded calls, or several.
        config: The config file, or a loaded config, with at least one semantic tool.
        tool: Calibrate only this tool, and not every semantic one.
        max_error: The share of semantic hits that may be wrong.
        confidence: How sure it must be that the error rate is within `max_error`.
        progress: Called with the work done so far, and its total.

    Returns:
        The same as `calibrate` does.

    Raises:
        InputError: If the trace can't be read, or has no call to a semantic tool.
        ConfigError: If the config is invalid, or has no such semantic tool.

    Example:
        ```python
        result = calibrate_trace("calls.jsonl", "semcache.toml", tool="search_docs")
        if result.recommended:
            print(result.recommended.threshold, result.recommended.error_rate)
        ```
    """
    budget = ErrorLimit(max_error=max_error, confidence=confidence)
    config = config if isinstance(config, Config) else load_config(config)
    names = [name for name, policy in config.tools.items() if policy.semantic]
    if not names:
        raise ConfigError('there is no semantic tool; give one semantic = { fields = ["query"] }')
    if tool is not None and tool not in names:
        raise ConfigError(f"no semantic tool is named {tool!r}{suggestion(tool, names)}")
    names = [tool] if tool else names
    records = read_calls(trace)
    called = {record.tool for record in records if record.answered}
    notes = [f"The trace has no call to {name}." for name in names if name not in called]
    if len(notes) == len(names):
        raise InputError(f"the trace has no call to {' or '.join(map(repr, names))}")
    sweeps = [traffic.ToolSweep(name, config, records) for name in names if name in called]
    traffic.play(sweeps, progress)
    tools = {each.tool: each.group(budget) for each in sweeps}
    notes += [note for each in sweeps for note in each.notes()]
    return Calibration(
        max_error=max_error,
        confidence=confidence,
        overall=traffic.overall(sweeps, tools, budget),
        tools=tools,
        notes=notes,
    )


def _given(rows: Iterable[Any]) -> tuple[list[Pair], list[str]]:
    """Check pairs that were passed in code, and return them as `read_pairs` would."""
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


def _overall(
    groups: list[Group], pooled: dict[str, list[PairOutcome]], budget: ErrorLimit
) -> Group:
    """Tally the pairs of all tools together, each tool in its configured mode."""
    if len(groups) == 1:
        return groups[0]
    served = [one for group in groups for one in group.outcomes]
    mode = _shared([group.mode for group in groups], "configured")
    modes = {name: scored for name, scored in pooled.items() if len(scored) == len(served)}
    threshold = _shared([group.check.row.threshold for group in groups], DEFAULTS.threshold)
    model_signature = _shared([group.model_signature for group in groups], None)
    return tally.group(modes | {mode: served}, mode, threshold, model_signature, budget)


def _shared(values: list[Any], otherwise: Any) -> Any:
    """Return the value that all have, or `otherwise` if they differ."""
    return values[0] if len(set(values)) == 1 else otherwise


def _doubts(outcomes: Sequence[PairOutcome]) -> list[str]:
    """Return notes on pairs that were counted, but that the user should know of."""
    found: dict[str, list[int]] = defaultdict(list)
    labels: dict[tuple[str, ...], bool] = {}
    for outcome in outcomes:
        pair, reason = outcome.pair, outcome.reason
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
