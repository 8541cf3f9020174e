"""What `semcache calibrate` shows in a terminal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from semcache.evaluation.calibrate.results import (
    MODE_NAMES,
    Calibration,
    Check,
    Group,
    Row,
)
from semcache.support.words import counted, percent


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, told the work done and its total. A log gets it once, complete."""
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show(result: Calibration, checks: dict[str, Check]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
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
        console.print(_table(result, "tool", map(_tool_row, result.tools.items())), soft_wrap=False)
    for note in result.notes:
        console.print(f"Note: {printable(note)}")
    console.print(result.caveat)
    for name, check in checks.items():
        outcome = (
            f"Check {'passed' if check.passed else 'failed'}{name and f' for {printable(name)}'}"
        )
        console.print(f"{outcome}. {check.message}", style="green" if check.passed else "red")


def _tool_row(named: tuple[str, Group]) -> tuple[str, Row, str]:
    name, group = printable(named[0]) or "(no tool)", named[1]
    if group.recommended:
        return name, group.recommended, "recommended"
    more = group.modes[group.mode].more_pairs
    data = "pairs" if group.outcomes else "calls"
    help = f"needs about {more:,} more {data}" if more else f"more {data} are unlikely to help"
    return name, group.check.row, f"none qualifies; {help}"


def _table(result: Calibration, first: str, rows: Iterable[tuple[str, Row, str]]) -> Table:
    of = "of\ncalls" if result.is_trace else "of same\npairs"
    titles = "threshold", "right\nhits", of, "wrong\nhits", "error\nrate", "bound"
    figures = (Column(title, justify="right", no_wrap=True) for title in titles)
    names = Column(first, overflow="fold")
    table = Table(names, *figures, "", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, row, remark in rows:
        hits = f"{row.right:,}", percent(row.hit_rate), f"{row.wrong:,}", percent(row.error_rate)
        table.add_row(name, f"{row.threshold:.2f}", *hits, percent(row.bound), remark)
    return table


def printable(text: str) -> str:
    """Keep a name in a file from moving the cursor."""
    return text if text.isprintable() else ascii(text)
