"""`semcache replay`: plays a trace through a config, and prints its hits and wrong hits."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semcache.cli.shared import AsJson, check_outputs, plain_console
from semcache.errors import ConfigError

if TYPE_CHECKING:
    from rich.console import Console

    from semcache.evaluation.replay.results import Replay

SHOWN = 5  # wrong hits, and refusals


def replay(
    trace: Annotated[
        list[Path], typer.Argument(help="Recordings, logs or exports: files or folders.")
    ],
    config: Annotated[Path, typer.Option(help="The tools' policies.")] = Path("semcache.toml"),
    threshold: Annotated[float | None, typer.Option(help="Try this similarity threshold.")] = None,
    search: Annotated[bool, typer.Option("--search", help="Try search mode.")] = False,
    max_error: Annotated[
        float | None, typer.Option(help="Try a judge that keeps wrong hits within this share.")
    ] = None,
    verifier: Annotated[
        str | None, typer.Option(help="Try a second model that checks each match: nli.")
    ] = None,
    latency: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TOOL=]SECONDS",
            help="How long a call takes, in place of the recorded durations. May be repeated.",
        ),
    ] = None,
    yearly_calls: Annotated[
        int | None, typer.Option(min=1, help="Project the savings to this many calls a year.")
    ] = None,
    save_judge: Annotated[
        list[str] | None,
        typer.Option(metavar="[TOOL=]FILE", help="Save what a tool's judge has learned."),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what the cache would have done on recorded traffic, wrong hits beside hits."""
    from rich.console import Console
    from rich.progress import Progress

    from semcache.declaring.config import load_config
    from semcache.evaluation.replay import replay as play

    tried: dict[str, Any] = {"threshold": threshold, "max_error": max_error, "verifier": verifier}
    tried["search"] = search or None
    tried = {key: value for key, value in tried.items() if value is not None}
    loaded = load_config(config)
    semantic = {name: policy.semantic for name, policy in loaded.tools.items() if policy.semantic}
    if tried and not semantic:
        raise ConfigError(f"{config} has no semantic tool to try --{next(iter(tried))} on")
    judged = [name for name, settings in semantic.items() if max_error or settings.max_error]
    judge_files = dict(_judge_file(option, judged) for option in save_judge or ())
    check_outputs([report, *map(Path, judge_files.values())], [*trace, config])

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=None)
        outcome = play(
            trace,
            loaded,
            semantic=tried,
            baselines=True,
            latency=dict(map(_latency, latency or ())),
            yearly_calls=yearly_calls,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    if outcome.model_error:
        typer.echo(f"semcache: {outcome.model_error}", err=True)
    try:
        if as_json:
            # A recorded result may hold NaN, which JSON lacks.
            printable = json.loads(json.dumps(outcome.as_dict()), parse_constant=lambda name: None)
            typer.echo(json.dumps(printable))
        else:
            _show(outcome)
    finally:  # the files are written even if a pager has closed the pipe
        for tool, path in judge_files.items():
            outcome.semantic.cache.save_judge(tool, path)
        if report:
            from semcache.evaluation.replay.report import write_report

            write_report(outcome, ", ".join(path.name or str(path) for path in trace), report)


def _latency(option: str) -> tuple[str, float]:
    """Parse a `--latency` option into a tool, or "*" for all, and seconds."""
    tool, _, number = option.rpartition("=")
    try:
        if 0 <= float(number) < math.inf:
            return tool or "*", float(number)
    except ValueError:
        pass
    raise ConfigError(f"--latency takes seconds, as in 0.8 or search=0.8, not {option!r}")


def _judge_file(option: str, judged: list[str]) -> tuple[str, str]:
    """Parse a `--save-judge` option into one of the `judged` tools and a path."""
    tool, _, path = option.partition("=")
    if path and tool in judged:
        return tool, path
    if len(judged) == 1 and not path:
        return judged[0], option
    if not judged:
        raise ConfigError("--save-judge needs a judge: set max_error, or pass --max-error")
    raise ConfigError(f"--save-judge takes TOOL=FILE, for one of: {', '.join(judged)}")


def _show(outcome: "Replay") -> None:
    from rich import box
    from rich.table import Table

    from semcache.evaluation.replay import summary

    console = plain_console()
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(summary.columns(outcome)):
        justify: Any = "left" if index < 2 else "right"
        table.add_column(title.replace(" ", "\n"), justify=justify, overflow="fold")
    for rows, style in (summary.rows(outcome), None), (summary.totals(outcome), "bold"):
        for row in rows:
            table.add_row(*row, style=style)
    console.print(table, soft_wrap=False)
    for line in summary.findings(outcome):
        console.print(line)
    if outcome.blame:
        console.print("\nWhy hits were stale", style="bold")
    for group in outcome.blame:
        console.print(f"  {summary.accusation(outcome, group)}")
        for setting in group.remedy:
            console.print(f"    {setting.table}\n    {setting.line}")
    _show_examples(outcome, console)


def _show_examples(outcome: "Replay", console: "Console") -> None:
    from semcache.evaluation.replay.summary import brief, contrast, place
    from semcache.support.words import printable

    player = outcome.semantic
    for title, examples in (
        ("Worst wrong hits", player.wrong_hits),
        ("Closest refusals", player.refusals),
    ):
        if examples:
            console.print(f"\n{title}", style="bold")
        for example in sorted(examples, reverse=True)[:SHOWN]:
            where = place(outcome, example.file, example.line)
            source = place(outcome, example.source_file, example.source_line)
            console.print(printable(f"  {where}, {example.tool}: {example.reason}"))
            console.print(f"    asked     {brief(example.args)}")
            console.print(f"    matched   {brief(example.source_args)} ({source})")
            if examples is player.wrong_hits:
                served, recorded = contrast(example.served, example.recorded)
                console.print(f"    served    {served}\n    recorded  {recorded}")
