"""Passing a finished call's dependencies on to the workflow, or other read, that made it.

A workflow's entry must go whenever the entry of one of its steps would. So each step hands it a
`Step`, with the step's stamps, expiry, scope and probes. A step that has no entry, such as one that
failed, keeps the workflow from being stored.

A call is `nested` if it can see the outer read. One that can't may still have come from a
workflow's thread pool, so it is logged in `StraySteps` while a workflow of its caller is running.
"""

import contextlib

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Ran
from semcache.driver import Driver
from semcache.flows.runtime import Runtime
from semcache.freshness import probes
from semcache.freshness.dependencies import TOKEN_SECONDS, Step
from semcache.policy import Scope
from semcache.stores import names
from semcache.stores.base import Entry


async def ended(
    io: Driver, runtime: Runtime, call: Call, outcome: Hit | Ran, nested: bool
) -> Step | None:
    """Return the step that a finished read makes, or None if no workflow can have made the call."""
    who = runtime.who(call.session)
    if not nested and not runtime.stray_steps.wanted(who):
        return None
    if isinstance(outcome, Ran) and outcome.shadowing and outcome.right is not None:
        outcome = outcome.shadowing  # shadow mode stores nothing, so use the hit it checked

    scope: Scope = call.tool.scope
    entry = None
    with contextlib.suppress(Exception):  # with no entry, the outer read is not stored
        if isinstance(outcome, Hit):
            scope = outcome.scope
            if outcome.in_place_of is None:  # nothing is built on a `stale_if_error` hit
                search = outcome.miss.search if outcome.miss else None
                source = search.source if search else None
                entry = await _inherited(io, runtime, call, outcome.entry, outcome.key, source)
        elif fetch := outcome.fetch:
            scope = "session" if fetch.foreign else fetch.scope
            if fetch.entry:
                entry = await _inherited(io, runtime, call, fetch.entry, fetch.key, source=None)
    step = Step(store=runtime.store, caller=call.session.identity, scope=scope, entry=entry)
    if not nested:
        runtime.stray_steps.add(who, step)
    return step


def failed(runtime: Runtime, call: Call, nested: bool) -> Step:
    """Return the step of a read that was interrupted, on which nothing can be built."""
    step = Step(store=runtime.store, caller=call.session.identity, scope="session")
    if not nested and runtime.stray_steps.wanted(who := runtime.who(call.session)):
        runtime.stray_steps.add(who, step)
    return step


async def _inherited(
    io: Driver, runtime: Runtime, call: Call, entry: Entry, key: str, source: str | None
) -> Entry | None:
    """Return a step's entry in the form that the outer read depends on, or None if it can't.

    `source` is the key of the earlier call that answered, if the step was a semantic hit.
    """
    tool = call.tool
    own_probes, step_probes = [], []
    for taken in entry.probes:
        whose, _, _ = taken
        if whose != probes.OWN:
            step_probes.append(taken)
        elif tool.probe:
            own_probes.append(taken)
    if own_probes:
        # To run this probe later, the workflow must store the call's arguments. It can't if the
        # tool has changed them, and an ignored argument is not ours to store.
        key_now = tool.key(call.session.identity, call.arguments, tool.scope)
        changed = key not in (key_now, names.for_code(key_now, str(call.code)))
        if changed or not tool.keys_all:
            return None
        # Nor is the text of another user's similar call, which their purge might not find here.
        if source and entry.owner != call.owner:
            return None
        step_probes += [probes.inherited(tool.name, call.arguments, each) for each in own_probes]

    # An entry's reuse token is deleted if it is found to be wrong, which ends the outer entry too.
    keys = [key, source] if source else [key]
    reuse = await runtime.store.stamp(io, list(map(names.reuse_token, keys)), TOKEN_SECONDS)
    if reuse is None:
        return None
    # Only a declared function can be compared later: any number may be wrapped under a name.
    code = tool.find_code() if runtime.tools.get(tool.name) is tool else None
    step_tool = (tool.name, tool.definition, code)
    return replace(
        entry,
        payload=b"",
        stamps=entry.stamps | reuse,
        approximate=entry.approximate or bool(source),
        probes=tuple(step_probes),
        steps=(*entry.steps, (step_tool, entry.fetched_at)),
    )
