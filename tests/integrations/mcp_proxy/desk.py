"""A server on the official SDK, for either transport. Results say which run made them."""

import asyncio
import itertools
import os
import warnings
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, SamplingMessage, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

TOOLS = """
tools.get = { ttl = 600, reads = ["orders/{id}"] }
tools.shared = { ttl = 600, scope = "tenant" }
tools.regional.ttl = 600
tools.greet.writes = []
tools.muse.ttl = 600
tools.put.writes = ["orders/{id}"]
tools.hang.writes = ["orders/{id}"]
tools.steps.writes = []
tools.hanging.writes = []
"""


class Name(BaseModel):
    name: str


def ask() -> Elicit[Name]:
    return Elicit("Who?", Name)


def sample() -> Sample:
    words = TextContent(type="text", text="A word?")
    return Sample([SamplingMessage(role="user", content=words)], max_tokens=5)


def make_desk(label="run"):
    warnings.filterwarnings("ignore", "The .* capability is deprecated")
    desk, runs, hung = MCPServer("desk", log_level="CRITICAL"), itertools.count(1), []

    def run(ctx: Context, id: int = 7) -> str:
        headers = getattr(ctx.request_context.request, "headers", {})
        return f"{label} {next(runs)} for {headers.get('authorization', 'anyone').split()[-1][:3]}"

    for name in ("get", "shared", "put", "undeclared"):
        desk.tool(name, annotations=ToolAnnotations(read_only_hint=name == "get"))(run)

    @desk.tool()
    def regional(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    ) -> str:
        return f"{region} {next(runs)}"

    @desk.tool()
    def greet(who: Annotated[Name, Resolve(ask)]) -> str:
        return f"hello {who.name}"

    @desk.tool()
    def muse(word: Annotated[CreateMessageResult, Resolve(sample)]) -> str:
        return word.content.text

    @desk.tool()
    async def steps(ctx: Context, words: str) -> str:
        for step in (1, 2):
            await ctx.report_progress(step, 2, words)
            await asyncio.sleep(0.02)
        return words

    @desk.tool()
    async def hang(ctx: Context, id: int = 7) -> str:
        hung.append(id)
        try:
            await ctx.report_progress(0)
            await asyncio.Event().wait()
        finally:
            hung.remove(id)

    @desk.tool()
    def hanging() -> int:
        return len(hung)

    @desk.tool()
    async def upgrade(ctx: Context) -> str:
        if ctx.protocol_version < "2026":
            await ctx.session.send_tool_list_changed()
        await ctx.notify_tools_changed()
        return "upgraded"

    @desk.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @desk.tool()
    def crash() -> str:
        os._exit(1)

    return desk


if __name__ == "__main__":
    make_desk().run()
