"""Count the hits and wrong hits on labelled pairs of queries, with plain cosine and with the guard.

Each line of the file has two texts, `a` and `b`, and says whether they ask the `same`. The pairs
are scored as `semcache calibrate` scores them, English and Chinese apart.
"""

from pathlib import Path

from benchmarks.commands import parser_for, print_header, print_row
from semcache import Semantic
from semcache.evaluation.calibrate import calibrate
from semcache.evaluation.calibrate.pairs import Pair, read_pairs

BLIND = Path(__file__).parents[2] / "calibration" / "blind.jsonl"
# The rows to print, each a mode and a threshold.
ROWS = [("cosine", 0.92), ("cosine", 0.95), ("guard", 0.92), ("verifier", 0.80)]


def language(pair: Pair) -> str:
    return "Chinese" if any("一" <= letter <= "鿿" for letter in pair.a) else "English"


def main() -> None:
    parser = parser_for("quality.pairs", __doc__)
    parser.add_argument("pairs", nargs="?", default=BLIND, help="default: the blind set")
    parser.add_argument("--model", help="another embedding model")
    parser.add_argument("--verifier", help="also score with this verifier, such as nli")
    options = parser.parse_args()
    pairs, _ = read_pairs(options.pairs)
    # Calibration reports each tool apart, so each language is passed off as a tool.
    pairs = [pair._replace(tool=language(pair)) for pair in pairs]
    settings = Semantic("text", model=options.model, verifier=options.verifier)
    print_header(["Language", "Mode", "Same pairs hit", "Wrong hits"])
    for name, group in calibrate(pairs, settings).tools.items():
        for mode, threshold in ROWS:
            if mode in group.modes:
                [row] = [row for row in group.modes[mode].rows if row.threshold == threshold]
                right = f"{row.right:,} of {row.same:,} ({row.hit_rate or 0:.1%})"
                wrong = f"{row.wrong:,} of {row.right + row.wrong:,} ({row.error_rate or 0:.1%})"
                print_row([name, f"{mode}, {threshold:.2f}", right, wrong])


if __name__ == "__main__":
    main()
