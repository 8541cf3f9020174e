"""`semcache proxy`."""

import logging
from pathlib import Path
from typing import Annotated

import typer


def proxy(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the server.")
    ],
    config: Annotated[Path, typer.Option(help="The tools' policies; `semcache init` drafts it.")],
    tenant: Annotated[str | None, typer.Option(help="Default: the config's, or local.")] = None,
    user: Annotated[str | None, typer.Option(help="Default: the config's, or local.")] = None,
    server_id: Annotated[
        str | None,
        typer.Option(
            help="Share entries with other proxies of this id. By default a server is known by "
            "its command, folder, environment, account and host."
        ),
    ] = None,
    ignore_meta: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Leave a key of a call's _meta out of the cache key."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log each call's outcome to standard error.")
    ] = False,
) -> None:
    """Cache the tool calls of a stdio MCP server."""
    from semcache.declaring.config import load_config
    from semcache.integrations.mcp.proxy import run_proxy

    settings = load_config(config)
    given = {"tenant": tenant, "user": user}
    settings.options.update({key: name for key, name in given.items() if name is not None})
    if verbose:
        logging.getLogger("semcache.events").setLevel(logging.DEBUG)
    run_proxy(settings, command, server_id, ignore_meta or ())
