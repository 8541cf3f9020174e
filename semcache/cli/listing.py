"""`semcache list`: prints the entries in a shared store."""

import json
import re
import time
from typing import TYPE_CHECKING, Annotated

import typer

from semcache.cli.operating import (
    ConfigFile,
    Namespace,
    ResourcePath,
    StoreUrl,
    TargetStore,
    TenantName,
    ToolName,
    UserName,
    checked,
    given,
    say,
)

if TYPE_CHECKING:
    from semcache.driver import Driver
    from semcache.stores.base import Store

_ROW = "{:<24} {:<12} {:<12} {:>9} {:>9} {:>9} {:<5} {}"
# What the MCP proxy adds to every read, for its own invalidations.
_OF_THE_PROXY = re.compile(r"public:mcp(/[0-9a-f]{16}|-tenants(/.*)?)", re.DOTALL)


def list_entries(
    tenant: TenantName = None,
    user: UserName = None,
    tool: ToolName = None,
    resource: ResourcePath = None,
    results: Annotated[bool, typer.Option("--results", help="Show the results too.")] = False,
    config: ConfigFile = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object for each entry.")
    ] = False,
) -> None:
    """List what a shared store holds."""
    import msgspec

    from semcache.evaluation.stats.summary import duration
    from semcache.operating import listing
    from semcache.stores.base import Owner
    from semcache.telemetry.snapshots import snapshot
    from semcache.values import codec

    target = TargetStore(config, store, namespace)
    owner = Owner(target.options.namespace, **given(tenant=tenant, user=user, tool=tool))
    resource = resource if resource is None else checked("--resource", resource)

    def show(info: listing.EntryInfo) -> None:
        row = msgspec.structs.asdict(info) | {"result": snapshot(info.result)[0]}
        result = json.dumps(row["result"] if results else row.pop("result"), ensure_ascii=False)
        if as_json:
            print(json.dumps(row))
            return
        who = [name or "-" for name in (info.tool, info.tenant, info.user)]
        times = map(duration, (info.age, info.ttl_remaining))
        own = [path for path in info.resources if not _OF_THE_PROXY.fullmatch(path)]
        paths = " ".join(path or "(everything)" for path in own) or "-"
        line = _ROW.format(*who, *times, f"{info.size:,}", "yes" if info.valid else "no", paths)
        say(line)
        if results:
            say(f"  {result}")

    async def walk(store: "Store", io: "Driver") -> None:
        if not as_json:
            say(_ROW.format("Tool", "Tenant", "User", "Age", "Left", "Bytes", "Valid", "Resources"))
        async for page in listing.Pages(io, store, owner, resource):
            for held in page:
                show(listing.describe(held, time.time(), codec.decode if results else None))

    target.run("the store can't be read", walk)
