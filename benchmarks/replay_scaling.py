"""`replay` of a stream against its first tenth, with every call in one bucket.

    python -m benchmarks.replay_scaling [TRACE]

Start-up is left out, which makes the ratio larger.
"""

import argparse
import json
import tempfile
from pathlib import Path
from time import perf_counter

from benchmarks.streams import TRACE_HELP, read_stream
from semcache.evaluation.replay import replay

POLICY = 'tools.ask = { ttl = 3600, semantic = { fields = ["text"] } }'


def seconds(stream, count, folder):
    trace, policy = folder / "trace.jsonl", folder / "policy.toml"
    rows = (
        json.dumps({"tool": "ask", "args": {"text": args[stream.field]}, "result": result})
        for args, result in stream.calls[:count]
    )
    trace.write_text("\n".join(rows))
    policy.write_text(POLICY)
    began = perf_counter()
    replay(trace, policy)
    return perf_counter() - began


def main(stream):
    tenth = len(stream.calls) // 10
    with tempfile.TemporaryDirectory() as folder:
        _, few, many = (seconds(stream, count, Path(folder)) for count in (20, tenth, 10 * tenth))
    print(f"{tenth:,} calls: {few:.1f} s; {10 * tenth:,}: {many:.1f} s, {many / few:.1f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", help=TRACE_HELP)
    main(read_stream(parser.parse_args().trace))
