"""`semcache purge`: deletes stored entries by tenant, user, tool or resource."""

import time
from contextlib import closing
from typing import Annotated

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
    report,
)
from semcache.cli.shared import AsJson
from semcache.errors import ConfigError


def purge(
    tenant: TenantName = None,
    user: UserName = None,
    tool: ToolName = None,
    resource: ResourcePath = None,
    everything: Annotated[bool, typer.Option("--all", help="Purge the whole namespace.")] = False,
    config: ConfigFile = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Remove stored results, text and vectors. Idempotency keys stay, without their results."""
    from semcache.flows import purging
    from semcache.idempotency.records import Records
    from semcache.stores.base import Owner

    filters = {"tenant": tenant, "user": user, "tool": tool}
    whose = given(**filters)
    if everything == bool(whose or resource is not None):
        raise ConfigError("give any of --tenant, --user, --tool and --resource, or else --all")
    target, failure = TargetStore(config, store, namespace), "the purge did not finish"
    owner = Owner(target.options.namespace, **whose)
    if resource is not None:
        resource = filters["resource"] = checked("--resource", resource)
    with closing(Records(target.url, target.options, time.time)) as records:
        count = target.run(
            failure, lambda store, io: purging.purge(io, store, records, owner, resource)
        ).entries
    report(
        as_json,
        {"namespace": owner.namespace, **filters, "purged": count},
        f"Purged {count:,} {'entry' if count == 1 else 'entries'}.",
    )
