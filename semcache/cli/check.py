"""`semcache check`: finds the silent mistakes in a config."""

import json
from pathlib import Path
from typing import Annotated

import typer

from semcache.cli.shared import AsJson


def check(
    trace: Annotated[
        list[Path] | None, typer.Argument(help="Recorded calls to check the config against.")
    ] = None,
    config: Annotated[Path, typer.Option(help="The tools' policies.")] = Path("semcache.toml"),
    as_json: AsJson = False,
) -> None:
    """Find the silent mistakes in a config, such as a misspelt path. Exits 1 on a finding."""
    from semcache.evaluation.check import check as find
    from semcache.support.words import counted, printable

    findings = find(config, trace or None)
    if as_json:
        typer.echo(json.dumps({"findings": [finding._asdict() for finding in findings]}))
    else:
        for finding in findings:
            typer.echo(printable(f"{finding.tool}: {finding.message}"))
        more = "" if trace else " Give a trace to check placeholders and undeclared tools too."
        typer.echo(f"{counted(len(findings), 'finding')} in {config}.{more}")
    if findings:
        raise typer.Exit(1)
