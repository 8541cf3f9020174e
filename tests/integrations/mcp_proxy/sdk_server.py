"""A server on the official SDK. Each result says how many calls have reached it."""

import itertools
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server, runs = MCPServer("counter"), itertools.count(1)


class Name(BaseModel):
    name: str


@server.tool()
async def search(query: str, ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return f"run {next(runs)}"


def ask() -> Elicit[Name]:
    return Elicit("Who?", Name)


@server.tool()
def greet(who: Annotated[Name, Resolve(ask)]) -> str:
    return f"hello {who.name}"


@server.tool()
async def upgrade(ctx: Context) -> str:
    if ctx.protocol_version < "2026":
        await ctx.session.send_tool_list_changed()
    await ctx.notify_tools_changed()
    return "upgraded"


server.run()
