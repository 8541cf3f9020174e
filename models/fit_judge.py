"""Fit the judge's starting weights.

    python models/fit_judge.py TRACE.jsonl... --output models/judge.json

Each trace is of one tool, and has its policy in a .toml of the same name. It is played through a
cache whose judge starts from nothing, and one model is fitted on the examples of all the traces.
"""

import json
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated
from unittest import mock

import numpy as np
import typer

from semcache import Cache, Semantic
from semcache.semantic.judge import model, saving
from semcache.semantic.judge.features import GENERAL, NAMES
from semcache.semantic.judge.labels import TrainingExample

WORTH = 1500  # examples that each trace counts as, whatever its length
PULL = 6.0
AGREED = 4.0  # traces of distinct calls can't show what an earlier agreement is worth
SWEEPS = 300
LEANING = 0.15  # a sign of difference counts against a match, even if these traces don't show it
FREE = (-np.inf, np.inf)
BOUNDS = dict.fromkeys(("members", "spread", "margin", "best_fit"), FREE)
BOUNDS |= dict.fromkeys(("agreed", "new_length", "old_length"), (0.0, 0.0))

BLANK = model.ScoringModel(np.zeros(len(GENERAL) + 1), np.zeros(len(NAMES) + 1))


def examples_of(trace: Path) -> list[TrainingExample]:
    [(tool, policy)] = tomllib.loads(trace.with_suffix(".toml").read_text("utf-8"))["tools"].items()
    cache = Cache(tenant="t", user="u", clock=lambda: 0.0, seed=0)
    semantic = Semantic(*policy["semantic"]["fields"], max_error=0.05)
    cache.declare(tool, ttl=3600, scope="tenant", reads=[], semantic=semantic)
    cache.load_models()
    with mock.patch.object(model, "starting", lambda: BLANK):
        for row in map(json.loads, trace.read_bytes().splitlines()):
            cache.call(tool, row["args"], lambda row=row: row["result"])
    with tempfile.TemporaryDirectory() as folder:
        cache.save_judge(tool, f"{folder}/judge.json")
        return saving.read(f"{folder}/judge.json").examples


def weights(traces: dict[str, list[TrainingExample]]) -> dict[str, object]:
    return {
        "version": saving.VERSION,
        "fitted_on": list(traces),
        "general": line(list(traces.values()), GENERAL),
        "full": line(list(traces.values()), NAMES) | {"agreed": AGREED},
    }


def line(traces: list[list[TrainingExample]], names: tuple[str, ...]) -> dict[str, float]:
    """Logistic regression by coordinate descent, which can hold each weight to its bounds.

    Each trace has an intercept of its own, so that no feature is used to tell the traces apart.
    """
    rows = np.array([example.features[: len(names)] for each in traces for example in each])
    same = np.array([example.same for each in traces for example in each])
    trace = np.repeat(np.arange(len(traces)), [len(each) for each in traces])
    worth = WORTH / np.bincount(trace)[trace]
    centre = np.average(rows, axis=0, weights=worth)
    columns = np.vstack([(rows - centre).T, np.eye(len(traces))[:, trace]])
    bounds = [BOUNDS.get(name, (-np.inf, -LEANING)) for name in names] + [FREE] * len(traces)
    values, odds = np.zeros(len(columns)), np.zeros(len(rows))
    for _ in range(SWEEPS):
        for at, column in enumerate(columns):
            slope = column @ (worth * (same - 1 / (1 + np.exp(-odds)))) - PULL * values[at]
            value = np.clip(values[at] + slope / (column**2 @ worth / 4 + PULL), *bounds[at])
            odds, values[at] = odds + (value - values[at]) * column, value
    slopes = values[: len(names)]
    fitted = np.append(slopes, values[len(names) :].mean() - slopes @ centre)
    return dict(zip((*names, "intercept"), fitted.round(2).tolist(), strict=True))


def main(
    traces: list[Path],
    output: Annotated[Path, typer.Option()],
    held_out: Annotated[
        Path | None, typer.Option(help="A folder for NAME.json, fitted without each trace.")
    ] = None,
) -> None:
    played = {trace.stem: examples_of(trace) for trace in traces}
    output.write_text(json.dumps(weights(played), indent=1) + "\n")
    if held_out:
        held_out.mkdir(parents=True, exist_ok=True)
        for name in played:
            others = {other: examples for other, examples in played.items() if other != name}
            (held_out / f"{name}.json").write_text(json.dumps(weights(others), indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
