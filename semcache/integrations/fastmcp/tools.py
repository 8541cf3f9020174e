"""Finding the function or server behind a FastMCP tool, and the arguments that it gets."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast, get_type_hints

from fastmcp import Context, FastMCP
from fastmcp.server.dependencies import without_injected_parameters
from fastmcp.server.middleware import Middleware
from fastmcp.server.providers.fastmcp_provider import FastMCPProviderTool
from fastmcp.tools import FunctionTool, Tool
from fastmcp.tools.tool_transform import TransformedTool
from fastmcp.utilities.versions import VersionSpec
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from semcache.adapters import can_be_keyed
from semcache.integrations.fastmcp.contexts import ContextUse
from semcache.integrations.mcp.messages import Json, as_object

# The methods by which a middleware can see a tool call.
_HOOKS = ("__call__", "on_message", "on_request", "on_call_tool")
_context_use = functools.lru_cache(maxsize=4096)(ContextUse)


class ResolvedTool:
    """A tool, followed through mounts and transforms to the one that does the work."""

    def __init__(self, server: FastMCP[Any], tool: Tool) -> None:
        self.tool = self._inner = tool
        self.guarded = False  # by a mounted server's middleware, which a hit would skip
        self._is_mounted = False
        self._converts = not server.strict_input_validation  # as from "7" to 7
        self._transforms: list[TransformedTool] = []

    @classmethod
    async def find(cls, server: FastMCP[Any], name: str, meta: Any) -> "ResolvedTool | None":
        """Look a tool up as FastMCP would, or return None if this caller can't use it.

        The lookup checks the tool's own `auth=` and its visibility, so those apply to hits.
        """
        tool = await server.get_tool(name, _requested_version(as_object(meta)))
        target = cls(server, tool) if tool else None
        while target and await target._descend():
            pass
        return target

    async def _descend(self) -> bool:
        """Step through one transform or mount. Return False if there is none left."""
        outer, inner = self._inner, None
        if isinstance(outer, TransformedTool):
            self._transforms.append(outer)
            inner = outer.parent_tool
        elif isinstance(outer, FastMCPProviderTool):
            # FastMCP has no public way to a mounted server. Should these go, nothing is cached.
            server, name = getattr(outer, "_server", None), getattr(outer, "_original_name", None)
            if server and name:
                version = VersionSpec(eq=outer.version) if outer.version else None
                inner = await server.get_tool(name, version)
                self._is_mounted = True
                self._converts &= not server.strict_input_validation
            self.guarded |= not (server and inner) or any(map(_sees_calls, server.middleware))
        self._inner = inner or outer
        return inner is not None

    def source(self, request: Context) -> tuple[Any, ...]:
        """Return the functions that a call runs, or the client that reaches another server.

        The tool's fingerprint is taken of these.
        """
        parts: list[Any] = self._functions()
        if any(_context_use(function).reads_lifespan for function in parts):
            parts += filter(None, [request.lifespan_context])
        parts += [tool.forwarding_fn for tool in self._transforms]  # holds the hidden arguments
        inner = self._inner
        if isinstance(inner, FunctionTool):
            return tuple(parts)
        if not type(inner).__module__.startswith("fastmcp."):
            return inner, *parts
        # FastMCP has no public way to the client of a proxy's tool, or of an OpenAPI one.
        clients = (getattr(inner, name, None) for name in ("_client_factory", "_client"))
        return type(inner), *filter(None, clients), *parts

    async def context(self, request: Context) -> dict[str, Any]:
        """Return what the tool's functions would read from the request and the session."""
        found: dict[str, Any] = {}
        for function in self._functions():
            found |= await _context_use(function).values(request, self._is_mounted)
        if self._is_stateful_proxy and request.request_context:
            found["ctx.session_id"] = request.session_id  # it has a connection of its own upstream
        return found

    @property
    def upstream(self) -> Callable[[], Any] | None:
        """The factory of the client that all of a proxy's callers share, or else None."""
        return None if self._is_stateful_proxy else getattr(self._inner, "_client_factory", None)

    @property
    def _is_stateful_proxy(self) -> bool:
        factory = getattr(self._inner, "_client_factory", None)
        return getattr(factory, "__name__", None) == "new_stateful"

    def _functions(self) -> list[Callable[..., Any]]:
        layers = [self._inner, *self._transforms]
        return [layer.fn for layer in layers if isinstance(layer, FunctionTool | TransformedTool)]

    @property
    def annotations(self) -> Json | None:
        """The tool's hints, such as `readOnlyHint`, with the protocol's names."""
        hints = self.tool.annotations
        return hints.model_dump(by_alias=True, exclude_none=True) if hints else None

    @property
    def hides_arguments(self) -> bool:
        """True if, behind a transform, a default factory makes an argument that can't be seen."""
        changes = [change for tool in self._transforms for change in tool.transform_args.values()]
        if any(callable(change.default_factory) for change in changes):
            return True
        schema = self._inner.parameters
        optional = as_object(schema.get("properties")).keys() - set(schema.get("required", ()))
        made = any("default" not in as_object(schema["properties"][name]) for name in optional)
        return bool(self._transforms) and isinstance(self._inner, FunctionTool) and made

    def arguments(self, given: Json) -> Json:
        """Return the arguments as the function will get them: converted, and with defaults.

        Where that can't be worked out or keyed, they stay as they were given.
        """
        if self._transforms or not isinstance(self._inner, FunctionTool):
            return given
        try:
            received = _receiver(self._inner.fn)(given)
        except Exception:  # the tool will refuse them too
            return given
        properties, arguments = as_object(self._inner.parameters.get("properties")), dict(given)
        for name, value in received.items():
            if name not in given:
                if can_be_keyed(value) or "default" not in as_object(properties.get(name)):
                    arguments[name] = value
            elif self._converts and _differs(value, given[name]) and can_be_keyed(value):
                arguments[name] = value
        return arguments


def _differs(value: Any, given: Any) -> bool:
    """Return True if the converted value should be keyed in place of the client's JSON."""
    plain = to_jsonable_python(value, serialize_unknown=True, bytes_mode="hex")
    return bool(plain != given) or type(value) in (int, float, bool)


@functools.lru_cache(maxsize=4096)
def _receiver(function: Callable[..., Any]) -> Callable[[Json], Json]:
    """Return a function that validates arguments as FastMCP does, without running the tool."""

    def stand_in(**arguments: Any) -> Json:
        return arguments

    seen_by_clients = without_injected_parameters(function)
    signature = inspect.signature(seen_by_clients)
    stand_in.__signature__ = signature  # type: ignore[attr-defined]
    stand_in.__annotations__ = get_type_hints(seen_by_clients, include_extras=True)
    stand_in.__annotations__.pop("return", None)
    return TypeAdapter[Json](cast(Any, stand_in)).validate_python


def _requested_version(meta: Mapping[str, Any]) -> VersionSpec | None:
    """Return the version or range that a client asks for in `_meta.fastmcp.version`."""
    asked = as_object(meta.get("fastmcp")).get("version")
    bounds = {"eq": asked} if isinstance(asked, str) else as_object(asked)
    known = {key: bounds.get(key) for key in ("gte", "lt", "eq")}
    usable = isinstance(asked, str | dict) and all(type(v) is str for v in known.values() if v)
    return VersionSpec(**known) if usable else None


def _sees_calls(middleware: Middleware) -> bool:
    """Return True if a middleware overrides any hook that a tool call passes through."""
    return any(
        getattr(type(middleware), hook, 0) is not getattr(Middleware, hook) for hook in _HOOKS
    )
