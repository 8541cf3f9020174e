"""Runs the comparison's searches, and saves them as a labelled trace with its config."""

import json
from importlib import resources
from pathlib import Path

from semcache.evaluation.compare import corpus

TOOL = "search_docs"
CONFIG = f"""[tools.{TOOL}]
ttl = 3600
scope = "tenant"
limit = "top_k"
semantic = {{ fields = ["query"], search = true }}
"""


def record(folder: Path) -> tuple[Path, Path]:
    """Put every query to the tool, and give the paths of the trace and the config."""
    queries = resources.files(__package__).joinpath("queries.jsonl").read_text("utf-8")
    lines = []
    for row in map(json.loads, queries.splitlines()):
        arguments = {"query": row["query"], "top_k": row["top_k"]}
        call = {"tool": TOOL, "args": arguments, "result": corpus.search(**arguments)}
        lines.append(json.dumps(call | {"session": row["session"], "relevant": row["relevant"]}))
    trace, config = folder / "calls.jsonl", folder / "semcache.toml"
    trace.write_text("\n".join(lines) + "\n", "utf-8")
    config.write_text(CONFIG, "utf-8")
    return trace, config
