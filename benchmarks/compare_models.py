"""Compare the listed embedders on labelled pairs, as the table in docs/evidence/hit-rates.md.

    python benchmarks/compare_models.py [PAIRS] [--time] [--only NAME]

Each cell is the share of same pairs hit, then the number of wrong hits. Use --time only on a
quiet machine.
"""

import argparse
import statistics
import time
from pathlib import Path

from semcache import Semantic
from semcache.evaluation.calibrate import calibrate
from semcache.evaluation.calibration.pairs import Pair, read_pairs
from semcache.semantic.models.embedders import load_embedder
from semcache.semantic.models.manifests import manifests

BLIND = Path(__file__).parents[1] / "calibration" / "blind.jsonl"
CELLS = [
    ("English", "cosine", 0.92),
    ("English", "guard", 0.92),
    ("English", "guard", 0.80),
    ("Chinese", "cosine", 0.92),
    ("Chinese", "guard", 0.92),
    ("Chinese", "guard", 0.80),
]


def language(pair: Pair) -> str:
    return "Chinese" if any("一" <= letter <= "鿿" for letter in pair.a) else "English"


def scores(model: str, pairs: list[Pair]) -> list[str]:
    tools = calibrate(pairs, Semantic("text", model=model)).tools
    cells = []
    for name, mode, threshold in CELLS:
        rows = tools[name].modes[mode].rows if name in tools else []
        found = (f"{row.hit_rate:.0%} / {row.wrong}" for row in rows if row.threshold == threshold)
        cells.append(next(found, ""))
    return cells


def milliseconds(model: str, pairs: list[Pair]) -> str:
    embedder, times = load_embedder(model), []
    for text in [pair.a for pair in pairs if pair.tool == "English"][:200]:
        start = time.perf_counter()
        embedder.embed(text)
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", default=BLIND)
    parser.add_argument("--time", action="store_true", help="add the median time of a query")
    parser.add_argument("--only", default="", help="models whose names contain this")
    options = parser.parse_args()
    pairs = [pair._replace(tool=language(pair)) for pair in read_pairs(options.pairs)[0]]

    titles = ["Model", *(f"{name}, {mode} {threshold:.2f}" for name, mode, threshold in CELLS)]
    titles += ["ms a query"] * options.time
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name, manifest in manifests().items():
        if manifest.role == "embedder" and options.only in name:
            cells = [name.removeprefix("sentence-transformers/"), *scores(name, pairs)]
            cells += [milliseconds(name, pairs)] if options.time else []
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
