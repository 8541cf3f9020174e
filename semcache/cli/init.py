"""`semcache init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from semcache.errors import InputError


def init(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the server.")
    ],
    output: Annotated[
        Path | None, typer.Option(help="A new file to write. Default: standard output.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the server.")] = 60,
) -> None:
    """Draft a config from the tools of a stdio MCP server. It calls none of them."""
    import asyncio

    from semcache.integrations.mcp.draft import draft
    from semcache.integrations.mcp.listing import list_tools

    listing = asyncio.run(list_tools(command, timeout))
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
