"""`semcache invalidate`: ends the entries that depend on some resources."""

from typing import Annotated

import typer

from semcache.cli.operating import ConfigFile, Namespace, StoreUrl, TargetStore, checked, report
from semcache.cli.shared import AsJson
from semcache.errors import IdentityError


def invalidate(
    paths: Annotated[
        list[str], typer.Argument(help='Resources that changed, such as orders/7. "" means all.')
    ],
    tenant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The tenant that owns them. Default: the config's."),
    ] = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Report a change that was made outside the cache."""
    from semcache.freshness import resources
    from semcache.keys.identity import Identity

    target = TargetStore(config, store, namespace)
    namespace = target.options.namespace
    tenant = target.options.tenant if tenant is None else checked("--tenant", tenant)
    given = [checked("a path", path, may_be_empty=True) for path in paths]
    changed = [resource for path in given for resource in resources.spellings(path)]
    if tenant is None and not all(resource.public for resource in changed):
        raise IdentityError("give --tenant NAME, unless every path starts with public:")
    tokens = resources.write_tokens(changed, Identity(namespace, tenant, None, "command"))
    target.run("the invalidation was not acknowledged", lambda store, io: store.delete(io, tokens))
    named = ", ".join(repr(path) if path else "everything" for path in paths)
    report(
        as_json,
        {"namespace": namespace, "tenant": tenant, "invalidated": paths},
        f"Invalidated {named}" + (f" for tenant {tenant!r}." if tenant else "."),
    )
