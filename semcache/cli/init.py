"""`semcache init`: drafts a config from the tools that an MCP server lists."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from semcache.cli.proxy import ServerCommand, ServerHeaders, ServerUrl, check_server
from semcache.errors import InputError


def init(
    command: ServerCommand = None,
    output: Annotated[
        Path | None, typer.Option(help="A new file to write. Default: standard output.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the server.")] = 60,
    url: ServerUrl = None,
    header: ServerHeaders = None,
) -> None:
    """Draft a config from the tools of an MCP server. It calls none of them."""
    import asyncio

    from semcache.integrations.mcp import settings
    from semcache.integrations.mcp.draft import draft
    from semcache.integrations.mcp.listing import list_remote_tools, list_tools

    check_server(command, url, header)
    if url is None:
        listing = asyncio.run(list_tools(command or (), timeout))
    else:
        headers = settings.headers({}, header or ())
        listing = asyncio.run(list_remote_tools(settings.server_url(url), headers, timeout))
    text = draft(listing).encode()
    if output is None:
        sys.stdout.buffer.write(text)
    else:
        try:
            with output.open("xb") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"can't create {output}: {error.strerror}") from None
    print(f"Tools: {len(listing.tools)}. None is cached until it has a ttl.", file=sys.stderr)
