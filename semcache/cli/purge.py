"""`semcache purge`"""

from typing import Annotated

import typer

from semcache.cli.operating import (
    AsJson,
    ConfigFile,
    Namespace,
    StoreUrl,
    Target,
    checked,
    report,
)
from semcache.errors import ConfigError


def purge(
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole namespace.")] = False,
    config: ConfigFile = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Remove stored results, text and vectors. Idempotency keys stay."""
    from semcache.stores.base import Owner

    filters = {"tenant": tenant, "user": user, "tool": tool}
    given = {key: checked(f"--{key}", value) for key, value in filters.items() if value is not None}
    if everything == bool(given):
        raise ConfigError("give any of --tenant, --user and --tool, or else --all")
    target = Target(config, store, namespace)
    owner = Owner(target.options.namespace, **given)
    count = target.run("the purge did not finish", lambda store, io: store.purge(io, owner))
    report(
        as_json,
        {"namespace": owner.namespace, **filters, "purged": count},
        f"Purged {count:,} {'entry' if count == 1 else 'entries'}.",
    )
