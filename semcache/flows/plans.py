"""The key and the body of a plan: an ordered list of calls that is cached as one workflow."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from semcache.declaring.contexts import has_surroundings
from semcache.declaring.tools import Tool
from semcache.driver import Driver, Flow
from semcache.keys.identity import Identity
from semcache.values.codec import Unstorable

Steps = Iterable[tuple[str, Mapping[str, Any]]]  # each step's tool name and arguments
Execute = Callable[[str, Mapping[str, Any]], Any]  # the user's function that runs one step
CallByName = Callable[[Driver, str, Mapping[str, Any], Callable[[], Any]], Flow[Any]]


def step_keys(steps: list[tuple[Tool, Mapping[str, Any]]], caller: Identity) -> list[Any] | None:
    """Return the keys of the steps, from which the plan's key is made.

    Returns None if the plan can't be cached whole, as when one of its steps is a write.
    """
    calls = [(tool, tool.complete(arguments)) for tool, arguments in steps]
    if not all(tool.is_read(arguments) for tool, arguments in calls):
        return None
    for tool, _ in calls:
        codes = tool.codes_of()
        if codes and has_surroundings(codes.fingerprint):
            return None  # its result depends on context, which its key doesn't show
    try:
        return [_step_key(tool, arguments, caller) for tool, arguments in calls]
    except Unstorable:
        return None


def _step_key(tool: Tool, arguments: dict[str, Any], caller: Identity) -> Any:
    """Return a step's key, with its limit, which a key leaves out but the plan's result shows."""
    key = tool.key(caller, arguments, tool.scope)
    limit = tool.limit_of(arguments)
    return [key, limit] if limit else key


async def run_steps(io: Driver, steps: Steps, execute: Execute, call: CallByName) -> list[Any]:
    """Call the steps in order, each through the cache, and return their results."""
    return [
        await call(io, name, arguments, functools.partial(execute, name, arguments))
        for name, arguments in steps
    ]
