"""`semcache stats`"""

from semcache.cli.operating import AsJson, ConfigFile, Namespace, StoreUrl, Target, report


def stats(
    config: ConfigFile = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Show what a shared store holds."""
    target = Target(config, store, namespace)
    namespace = target.options.namespace
    held = target.run("the store can't be read", lambda store, io: store.stats(io, namespace))
    by_tool = dict(sorted(held.entries_by_tool.items(), key=lambda row: (-row[1], row[0])))
    totals = {"entries": held.entries, "records": held.records, "bytes": held.bytes}
    rows = [
        ("Entries", held.entries),
        # A model may have chosen a tool's name, so control characters stay out of the terminal.
        *((f"  {name if name.isprintable() else ascii(name)}", n) for name, n in by_tool.items()),
        ("Semantic records", held.records),
        ("Bytes", held.bytes),
    ]
    width = max(len(label) for label, _ in rows)
    report(
        as_json,
        {"namespace": namespace, **totals, "entries_by_tool": by_tool},
        f"Namespace {namespace!r}" if namespace else "Default namespace",
        *(f"{label:<{width}} {number:>14,}" for label, number in rows),
    )
