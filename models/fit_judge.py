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
from semcache.semantic.judge.labels import Example

WORTH = 1500  # examples that each trace counts as, whatever its length
PULL = 6.0
AGREED = 4.0  # traces of distinct calls can't show what an earlier agreement is worth
UNSIGNED = ("members", "spread", "margin", "best_fit")

BLANK = model.Model(np.zeros(len(GENERAL) + 1), np.zeros(len(NAMES) + 1))


def examples_of(trace: Path) -> list[Example]:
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


def weights(traces: dict[str, list[Example]]) -> dict[str, object]:
    examples = [example for each in traces.values() for example in each]
    worth = [WORTH / len(each) for each in traces.values() for _ in each]

    def line(kind: str, names: tuple[str, ...]) -> dict[str, float]:
        """A sign of difference that comes out as a sign of sameness is left out."""
        kept = np.ones(len(NAMES))
        while True:
            masked = [Example((kept * each.features).tolist(), each.same, 0) for each in examples]
            values = getattr(model.fit(masked, worth, BLANK, PULL), kind).round(2).tolist()
            fitted = dict(zip((*names, "intercept"), values, strict=True))
            if not (odd := [name for name in names if fitted[name] > 0 and name not in UNSIGNED]):
                return fitted
            kept[[NAMES.index(name) for name in odd]] = 0

    return {
        "version": saving.VERSION,
        "fitted_on": list(traces),
        "general": line("general", GENERAL),
        "full": line("full", NAMES) | {"agreed": AGREED},
    }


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
