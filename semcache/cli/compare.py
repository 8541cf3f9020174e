"""`semcache compare`: records a built-in search workload, and replays it in every mode."""

from pathlib import Path
from typing import Annotated

import typer

from semcache.cli.replay import replay
from semcache.cli.shared import AsJson
from semcache.errors import InputError

_OUTPUT_FILES = {"calls.jsonl", "semcache.toml", "report.html"}


def compare(
    output: Annotated[
        Path, typer.Option(help="A folder for the trace, its config and the report.")
    ] = Path("semcache-compare"),
    latency: Annotated[
        float, typer.Option(min=0, help="The seconds that a search is taken to last.")
    ] = 0.3,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier run's files.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare exact and semantic hit rates, on a real search of Python's own documentation."""
    from semcache.evaluation.compare import corpus
    from semcache.evaluation.compare.recording import record

    if not force and any((output / name).exists() for name in _OUTPUT_FILES):
        raise InputError(f"{output} has such files already; add --force, or give another --output")
    typer.echo(
        f"Searching {len(corpus.documents()):,} docstrings by BM25, with model-labelled queries. "
        f"The search is local, so savings are reckoned at {latency:g} s a call, as for a service.",
        err=True,
    )
    try:
        output.mkdir(parents=True, exist_ok=True)
        trace, config = record(output)
    except OSError as error:
        raise InputError(f"can't write to {output}: {error.strerror}") from None
    report = output / "report.html"
    replay([trace], config, latency=[str(latency)], report=report, as_json=as_json)
    typer.echo(
        f"\nThe report is {report}. Next, try: semcache calibrate {trace} --config {config}",
        err=True,
    )
