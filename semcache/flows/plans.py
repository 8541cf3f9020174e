"""An explicit, ordered plan of calls, cached as one workflow."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from semcache.declaring.contexts import has_surroundings
from semcache.declaring.tools import Tool
from semcache.driver import Driver, Flow, run
from semcache.keys.identity import Identity
from semcache.values.codec import Unstorable

Steps = Iterable[tuple[str, Mapping[str, Any]]]
Execute = Callable[[str, Mapping[str, Any]], Any]
CallByName = Callable[[Driver, str, Mapping[str, Any], Callable[[], Any]], Flow[Any]]


def sequence(steps: list[tuple[Tool, Mapping[str, Any]]], caller: Identity) -> list[Any] | None:
    """The steps' own keys, which make the plan's. None if a step can never be cached."""
    calls = [(tool, tool.complete(arguments)) for tool, arguments in steps]
    if not all(tool.is_read(arguments) for tool, arguments in calls):
        return None
    codes = filter(None, (tool.codes_of() for tool, _ in calls))
    if any(has_surroundings(each.fingerprint) for each in codes):  # which no key shows
        return None
    try:
        return [_identity(tool, arguments, caller) for tool, arguments in calls]
    except Unstorable:
        return None


def _identity(tool: Tool, arguments: dict[str, Any], caller: Identity) -> Any:
    """A key leaves out the call's limit, but a plan's result depends on it."""
    key, limit = tool.key(caller, arguments, tool.scope), tool.limit_of(arguments)
    return [key, limit] if limit else key


async def run_steps(io: Driver, steps: Steps, execute: Execute, call: CallByName) -> list[Any]:
    return [
        await call(io, name, arguments, functools.partial(execute, name, arguments))
        for name, arguments in steps
    ]


def body(io: Driver, steps: Steps, execute: Execute, call: CallByName) -> Callable[[], Any]:
    """The steps as a tool for this driver."""
    flow = functools.partial(run_steps, io, steps, execute, call)
    return flow if io.is_async else lambda: run(flow())
