"""What `semcache calibrate` shows in a terminal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from semcache.evaluation.calibration.results import (
    CAVEAT,
    MODE_NAMES,
    Calibration,
    Check,
    Group,
    Row,
)
from semcache.support.words import counted, percent

_FIGURES = ("threshold", "right\nhits", "of same\npairs", "wrong\nhits", "error\nrate", "bound")


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error. A log gets it once, complete."""
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(f"Scoring {counted(total, 'pair')}", total=total)
        yield lambda done: bar.advance(task, done)


def show(result: Calibration, checks: dict[str, Check]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    overall = result.overall
    several = len(result.tools) > 1
    title = "All tools together" if several else printable(next(iter(result.tools))) or "All pairs"
    console.print(f"{title}: {overall.same:,} same, {overall.different:,} different", style="bold")
    rows = (
        (MODE_NAMES[mode], row, remark)
        for mode, sweep in overall.modes.items()
        for row, remark in sweep.notable()
    )
    console.print(_table("mode", rows), soft_wrap=False)
    console.print(overall.advice, style="bold")
    if several:
        console.print(_table("tool", map(_tool_row, result.tools.items())), soft_wrap=False)
    for note in result.notes:
        console.print(f"Note: {printable(note)}")
    console.print(CAVEAT)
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
    help = f"needs about {more:,} more pairs" if more else "more pairs are unlikely to help"
    return name, group.check.row, f"none qualifies; {help}"


def _table(first: str, rows: Iterable[tuple[str, Row, str]]) -> Table:
    figures = (Column(title, justify="right", no_wrap=True) for title in _FIGURES)
    names = Column(first, overflow="fold")
    table = Table(names, *figures, "", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, row, remark in rows:
        hits = f"{row.right:,}", percent(row.hit_rate), f"{row.wrong:,}", percent(row.error_rate)
        table.add_row(name, f"{row.threshold:.2f}", *hits, percent(row.bound), remark)
    return table


def printable(text: str) -> str:
    """Keep a name in a file from moving the cursor."""
    return text if text.isprintable() else ascii(text)
