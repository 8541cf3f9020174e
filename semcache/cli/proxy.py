"""`semcache proxy`: runs a caching proxy in front of an MCP server."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from semcache.errors import InputError
from semcache.integrations import require

ServerCommand = Annotated[
    list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="What starts a stdio server.")
]
ServerUrl = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="A Streamable HTTP server.")
]
ServerHeaders = Annotated[
    list[str] | None,
    typer.Option(
        metavar="'NAME: VALUE'",
        help="A header for --url. ${NAME} in it is taken from the environment.",
    ),
]


def proxy(
    command: ServerCommand = None,
    config: Annotated[
        Path | None, typer.Option(help="The tools' policies; `semcache init` drafts it.")
    ] = None,
    tenant: Annotated[
        str | None, typer.Option(help="The caller's tenant. Default: the config's, or local.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(help="The calling user. Default: the config's, or local.")
    ] = None,
    server_id: Annotated[
        str | None,
        typer.Option(
            help="Share entries with other proxies of this id. By default a server is known by "
            "its URL, or by its command, folder, environment, account and host."
        ),
    ] = None,
    ignore_meta: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Leave a key of a call's _meta out of the cache key."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log each call's outcome to standard error.")
    ] = False,
    record: Annotated[
        Path | None, typer.Option(help="Append every call to this file, for `semcache suggest`.")
    ] = None,
    url: ServerUrl = None,
    header: ServerHeaders = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve HTTP to many clients, in place of stdio."),
    ] = None,
) -> None:
    """Cache the tool calls of an MCP server, given by its command or by --url."""
    from semcache.declaring.config import Config, load_config
    from semcache.integrations.mcp import proxy as running
    from semcache.integrations.mcp import settings

    check_server(command, url, header)
    if config is None and record is None:
        raise InputError("give --config FILE to cache, or --record FILE to record the calls first")
    loaded = load_config(config) if config else Config(None, {}, {})
    given = {"tenant": tenant, "user": user, "record": record and str(record)}
    loaded.options.update({key: value for key, value in given.items() if value is not None})
    table = settings.ProxySettings.of(loaded.proxy)
    ignored = (*table.ignore_meta, *(ignore_meta or ()))
    headers = settings.headers(table.headers, header or ()) if url is not None else {}
    server = settings.server_url(url) if url is not None else command or ()
    if verbose:
        logging.getLogger("semcache.events").setLevel(logging.DEBUG)
    # The transports' own lines can quote a URL or a header, and we report their failures.
    logging.getLogger("mcp.client").setLevel(logging.CRITICAL)
    if listen is not None:
        _load("serving")
        # FastMCP's own handler wraps a line, and would print a refused token's claims as they are.
        logging.getLogger("fastmcp").handlers.clear()
        logging.getLogger("fastmcp").propagate = True
        running.run_gateway(loaded, table, listen, server, headers, server_id, ignored)
    elif isinstance(server, str):
        running.run_bridge(loaded, table, server, headers, server_id, ignored)
    else:
        running.run_proxy(loaded, server, server_id, ignored)


def check_server(command: list[str] | None, url: str | None, header: list[str] | None) -> None:
    """Refuse options that don't name exactly one server, by its command or its URL."""
    if bool(command) == (url is not None):
        raise InputError("name one server: --url URL, or its command after --")
    if header and url is None:
        raise InputError("--header needs --url; a stdio server takes secrets from its environment")
    if url is not None:
        _load("transport")


def _load(module: str) -> None:
    """Import a module for HTTP, or else say which extra to install."""
    try:
        with require("gateway"):
            import_module(f"semcache.integrations.mcp.network.{module}")
    except ModuleNotFoundError as error:
        raise InputError(str(error)) from None
