"""Prints the progress and the result of `semcache calibrate` in a terminal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from semcache.cli.shared import plain_console
from semcache.evaluation.calibrate.results import MODE_NAMES, Calibration, Check, Group, Row
from semcache.support.words import counted, percent, printable


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on standard error, and yield a function to call with the work done and total."""
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show(result: Calibration, checks: dict[str, Check]) -> None:
    """Print the table of thresholds, the advice, and the outcome of any `checks`."""
    console = plain_console()
    overall = result.overall
    several = len(result.tools) > 1
    title = "All tools together" if several else printable(next(iter(result.tools))) or "All pairs"
    size = f"{overall.same:,} same, {overall.different:,} different"
    if result.is_trace:
        size = f"{counted(overall.sweep[-1].calls or 0, 'call')} with no exact hit"
    console.print(f"{title}: {size}", style="bold")
    rows = (
        (MODE_NAMES[mode], row, remark)
        for mode, sweep in overall.modes.items()
        for row, remark in sweep.notable()
    )
    console.print(_table(result, "mode", rows), soft_wrap=False)
    console.print(overall.advice, style="bold")
    if several:
        by_tool = [_tool_row(name, group) for name, group in result.tools.items()]
        console.print(_table(result, "tool", by_tool), soft_wrap=False)
    for note in result.notes:
        console.print(f"Note: {printable(note)}")
    console.print(result.caveat)
    for name, check in checks.items():
        outcome = "Check passed" if check.passed else "Check failed"
        if name:
            outcome += f" for {printable(name)}"
        console.print(f"{outcome}. {check.message}", style="green" if check.passed else "red")


def _tool_row(tool: str, group: Group) -> tuple[str, Row, str]:
    """Return a tool's name, its best or configured threshold's row, and a remark."""
    name = printable(tool) or "(no tool)"
    if group.recommended:
        return name, group.recommended, "recommended"
    more = group.modes[group.mode].more_pairs
    data = "pairs" if group.outcomes else "calls"
    help = f"needs about {more:,} more {data}" if more else f"more {data} are unlikely to help"
    return name, group.check.row, f"none qualifies; {help}"


def _table(result: Calibration, first: str, rows: Iterable[tuple[str, Row, str]]) -> Table:
    """Lay out named rows, each with a remark. `first` is the heading of the names."""
    of = "of\ncalls" if result.is_trace else "of same\npairs"
    titles = "threshold", "right\nhits", of, "wrong\nhits", "error\nrate", "bound"
    figures = (Column(title, justify="right", no_wrap=True) for title in titles)
    names = Column(first, overflow="fold")
    table = Table(names, *figures, "", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, row, remark in rows:
        hits = f"{row.right:,}", percent(row.hit_rate), f"{row.wrong:,}", percent(row.error_rate)
        table.add_row(name, f"{row.threshold:.2f}", *hits, percent(row.bound), remark)
    return table
