"""A decorator for the OpenAI Agents SDK, to go beneath `@function_tool`.

There it runs after approvals and guardrails, and sees a tool's exceptions before the SDK turns
them into ordinary strings.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_origin, get_type_hints

from semcache.cache import Cache
from semcache.errors import ConfigError
from semcache.integrations.callers import Identify, session_for
from semcache.integrations.extras import require

with require("openai-agents"):
    from agents import FunctionTool, RunContextWrapper

_ADDED = "semcache_context"


def cached(
    cache: Cache, *, identity: Identify | None = None, name: str | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Put a function under the policy that `cache` has for its name.

    `identity(context)` gets the run's `context` and gives the keywords of `cache.session`.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, FunctionTool):
            raise ConfigError(f"tool {function.name!r}: put @cached beneath @function_tool")
        own = _context_parameter(function)
        tool = cache.wrap(function, name=name or function.__name__, ignore=own)

        def call(context: RunContextWrapper[Any], /, *args: Any, **kwargs: Any) -> Any:
            with session_for(cache, identity, context.context):
                return tool(*[context] * len(own), *args, **kwargs)

        async def acall(context: RunContextWrapper[Any], /, *args: Any, **kwargs: Any) -> Any:
            async with session_for(cache, identity, context.context):
                return await tool(*[context] * len(own), *args, **kwargs)

        wrapper = functools.wraps(function)(acall if inspect.iscoroutinefunction(tool) else call)
        if not own:
            _ask_for_context(wrapper)
        return wrapper

    return decorate


def _context_parameter(function: Callable[..., Any]) -> list[str]:
    """The first parameter, if it takes the context."""
    first = list(inspect.signature(function).parameters)[:1]
    hint = get_type_hints(function).get(first[0]) if first else None
    cls = get_origin(hint) or hint
    return first if isinstance(cls, type) and issubclass(cls, RunContextWrapper) else []


def _ask_for_context(wrapper: Any) -> None:
    """The SDK passes the context to a function whose signature starts with it."""
    signature = inspect.signature(wrapper)
    added = inspect.Parameter(_ADDED, inspect.Parameter.POSITIONAL_ONLY)
    wrapper.__signature__ = signature.replace(parameters=[added, *signature.parameters.values()])
    wrapper.__annotations__ = {_ADDED: RunContextWrapper, **wrapper.__annotations__}
