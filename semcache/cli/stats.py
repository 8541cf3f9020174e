"""`semcache stats`: prints what a shared store holds, and what its workers have reported."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semcache.cli import switching
from semcache.cli.operating import ConfigFile, Namespace, StoreUrl, TargetStore, report
from semcache.cli.shared import AsJson, check_outputs

if TYPE_CHECKING:
    from semcache.driver import Driver
    from semcache.operating.counts import Report
    from semcache.stores.base import Stats, Store


def stats(
    config: ConfigFile = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    page: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Draw the day in an HTML page.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a shared store holds, and the hit rates of all its workers."""
    import msgspec

    from semcache.evaluation.stats import summary
    from semcache.operating import counts
    from semcache.operating.switches import Switches

    target = TargetStore(config, store, namespace)
    if page:
        check_outputs([page], [config, target.file])
    namespace = target.options.namespace
    switches = Switches(namespace)

    async def read(store: "Store", io: "Driver") -> "tuple[Stats, list[Report]]":
        await switches.load(io, store)
        return await store.stats(io, namespace), await counts.reports(io, store, namespace)

    held, reports = target.run("the store can't be read", read)
    now, switched = time.time(), switching.sentences(switches.in_force())
    recent = summary.recent(reports, now)
    if page:
        from semcache.evaluation.stats.report import write_report

        write_report(page, namespace, reports, switched, now)

    by_tool = dict(sorted(held.entries_by_tool.items(), key=lambda row: (-row[1], row[0])))
    totals = {"entries": held.entries, "records": held.records, "bytes": held.bytes}
    lines = [f"Namespace {namespace!r}" if namespace else "Default namespace", *switched]
    lines += _aligned(
        [
            ["Entries", f"{held.entries:,}"],
            *([f"  {name}", f"{count:,}"] for name, count in by_tool.items()),
            ["Semantic records", f"{held.records:,}"],
            ["Bytes", f"{held.bytes:,}"],
        ]
    )
    data = {"namespace": namespace, **totals, "entries_by_tool": by_tool}
    for name, numbers in recent.items():
        data[f"last_{name}"] = msgspec.to_builtins(numbers.tools)
        data[f"last_{name}_total"] = msgspec.to_builtins(numbers.total)
        if numbers.tools:
            lines += ["", *_aligned(summary.table(f"Last {name}", numbers), text_columns=2)]
        else:
            lines += ["", f"No worker has reported a call in the last {name}."]
    report(as_json, data | {"switches": switching.as_data(switches.in_force())}, *lines)


def _aligned(rows: list[list[str]], text_columns: int = 0) -> list[str]:
    """Pad rows into columns: the first and the last `text_columns` left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    numbers = range(1, len(widths) - text_columns)
    return [
        "  ".join(
            cell.rjust(widths[at]) if at in numbers else cell.ljust(widths[at])
            for at, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
