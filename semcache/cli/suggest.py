"""`semcache suggest`: drafts a config from a trace."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semcache.cli.shared import AsJson, check_outputs
from semcache.errors import InputError

if TYPE_CHECKING:
    from semcache.evaluation.suggest.results import Suggestion

SHOWN = 8  # doubts
_DIFF_COLOURS = {"+": "green", "-": "red"}


def suggest(
    trace: Annotated[list[Path], typer.Argument(help="Files or folders of recorded calls.")],
    output: Annotated[
        Path | None, typer.Option(help="The config to write. Default: standard output.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A policy to start from. The changes are shown.")
    ] = None,
    read: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="A tool that you know only reads. May be repeated."),
    ] = None,
    write: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="A tool that must never be cached. May be repeated."),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draft a config from recorded traffic, with the evidence for each line, and test it."""
    from semcache.evaluation.suggest import suggest as fit

    check_outputs([output, report], trace)
    check_outputs([report], [config])  # --output may replace the config, with --force
    for path in output, report:
        if path and path.exists() and not force:
            raise InputError(f"{path} exists; pass --force to replace it")
    found = fit(trace, config, read=read or (), write=write or ())
    if output:
        try:
            with output.open("wb" if force else "xb") as file:
                file.write(found.toml.encode())
        except OSError as error:
            raise InputError(f"can't write {output}: {error.strerror}") from None
    if report:
        from semcache.evaluation.suggest.report import write_report

        write_report(found, ", ".join(path.name for path in trace), report)
    if as_json:
        typer.echo(json.dumps(found.as_dict()))
        return
    if not output:
        sys.stdout.buffer.write(found.toml.encode())
        sys.stdout.flush()
    _show(found, err=not output)
    if output:
        typer.echo(f"\nWrote {output}. Read it before you use it: it knows only this traffic.")


def _show(found: "Suggestion", err: bool) -> None:
    """Print the summary, to standard error if `err`, as when the config went to the output."""
    from semcache.evaluation.suggest import summary
    from semcache.support.words import printable

    def say(line: str = "", bold: bool = False, colour: str | None = None) -> None:
        typer.secho(printable(line), err=err, bold=bold, fg=colour)

    if found.changes is not None:
        for line in found.changes or ["No changes."]:
            say(line, colour=_DIFF_COLOURS.get(line[:1]))
        say()
    say(summary.overview(found))
    say(summary.verdict(found), bold=True)
    for line in summary.findings(found):
        say(line)
    if found.doubts:
        say()
        say("Least sure of", bold=True)
    for doubt in found.doubts[:SHOWN]:
        say(f"  {doubt.tool}: {doubt.text}")
    if found.doubts[SHOWN:]:
        say(f"  and {len(found.doubts) - SHOWN:,} more, in --report and --json.")
