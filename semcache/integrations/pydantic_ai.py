"""A toolset, and a capability for a whole agent, for Pydantic AI."""

import json
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from semcache.adapters import CallInfo, fingerprint, says_timed_out
from semcache.cache import Cache
from semcache.errors import IdempotencyError
from semcache.integrations.callers import Identify, session_for
from semcache.integrations.extras import require

with require("pydantic-ai"):
    from pydantic_ai import FunctionToolset, ModelRetry, RunContext, ToolFailed
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

# Prefixes and renames are undone on the way down, but policies go by the name that a model sees.
_called_as: ContextVar[str] = ContextVar("semcache.called_as")


@dataclass
class CachedToolset(WrapperToolset[Any]):
    """Caches a toolset's tools by the policies that `cache` has for their names.

    `identity(deps)` gets the run's `deps` and gives the keywords of `cache.session`. The cache
    goes beneath every wrapper inside, so `.approval_required()` and filters apply to hits too.
    """

    cache: Cache
    identity: Identify | None = None

    def _tree(self) -> AbstractToolset[Any]:
        # Made at each use, since a dynamic toolset's parts are known only during a step.
        return self.wrapped.visit_and_replace(lambda leaf: _Leaf(leaf, self.cache))

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return await self._tree().get_tools(ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        outer = _called_as.set(name)
        try:
            async with session_for(self.cache, self.identity, ctx.deps):
                return await self._tree().call_tool(name, tool_args, ctx, tool)
        finally:
            _called_as.reset(outer)


@dataclass
class _Leaf(WrapperToolset[Any]):
    cache: Cache

    @property
    def id(self) -> str | None:
        return self.wrapped.id

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        called_as = _called_as.get()
        approved = {**tool_args, "(approved)": True} if ctx.tool_call_approved else tool_args

        def call(arguments: dict[str, Any], code: str | None = None) -> Awaitable[Any]:
            info = CallInfo(code=code, timed_out=_timed_out)
            execute = partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
            return self.cache.acall(called_as, arguments, execute, info=info)

        if self.cache.is_read(called_as, tool_args):
            # A tool may ask for approval in its own body. What it gave then is for approved calls.
            return await call(approved, self._code(name, tool))
        try:
            return await call(tool_args)
        except IdempotencyError as error:
            if error.reason != "idempotency_conflict" or approved is tool_args:
                raise
        return await call(approved)  # as version 0.1 recorded an approved write

    def _code(self, name: str, tool: ToolsetTool[Any]) -> str:
        """A fingerprint of the schema, and of the function or else the toolset behind it."""
        schema = json.dumps(tool.tool_def.parameters_json_schema, sort_keys=True, default=str)
        if isinstance(self.wrapped, FunctionToolset):
            own = self.wrapped.tools.get(getattr(tool, "original_name", None) or name)
            return fingerprint(own and own.function, schema)
        return fingerprint(type(self.wrapped).call_tool, schema, self.id, tool.tool_def.description)


def _timed_out(outcome: Any) -> bool:
    return isinstance(outcome, ModelRetry | ToolFailed) and says_timed_out(str(outcome))


@dataclass
class SemcacheCapability(AbstractCapability[Any]):
    """`CachedToolset` around all of an agent's tools."""

    cache: Cache
    identity: Identify | None = None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return CachedToolset(toolset, self.cache, self.identity)
