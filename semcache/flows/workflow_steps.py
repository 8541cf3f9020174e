"""What a call that has ended hands on to the read or workflow that it was a step of."""

import contextlib

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Ran
from semcache.driver import Driver
from semcache.flows.runtime import Runtime
from semcache.freshness import probes
from semcache.freshness.dependencies import TOKEN_SECONDS, Step
from semcache.stores import names
from semcache.stores.base import Entry


async def ended(
    io: Driver, runtime: Runtime, call: Call, outcome: Hit | Ran, nested: bool
) -> Step | None:
    """A call that is not `nested` is logged for any workflows of other threads."""
    who = runtime.who(call.session)
    if not nested and not runtime.stray_steps.wanted(who):
        return None
    entry, scope = None, call.tool.scope
    if isinstance(outcome, Ran) and outcome.shadowing and outcome.right is not None:
        outcome = outcome.shadowing
    with contextlib.suppress(Exception):  # the outer read is then not stored
        if isinstance(outcome, Hit):
            scope, search = outcome.scope, outcome.miss and outcome.miss.search
            if outcome.in_place_of is None:
                keys = [outcome.key, *([search.source] if search and search.source else [])]
                entry = await _inheritance(io, runtime, call, outcome.entry, keys)
        elif fetch := outcome.fetch:
            scope = "session" if fetch.foreign else fetch.scope
            entry = fetch.entry and await _inheritance(io, runtime, call, fetch.entry, [fetch.key])
    step = Step(runtime.store, call.session.identity, scope, entry)
    if not nested:
        runtime.stray_steps.add(who, step)
    return step


def failed(runtime: Runtime, call: Call, nested: bool) -> Step:
    """A step that nothing can be built on: it was interrupted, or it wrote."""
    step = Step(runtime.store, call.session.identity, "session")
    if not nested and runtime.stray_steps.wanted(who := runtime.who(call.session)):
        runtime.stray_steps.add(who, step)
    return step


async def _inheritance(
    io: Driver, runtime: Runtime, call: Call, entry: Entry, keys: list[str]
) -> Entry | None:
    """The entry as the outer read must depend on it. `keys` has a semantic hit's source too."""
    tool = call.tool
    own = [taken for taken in entry.probes if taken[0] == probes.OWN and tool.probe]
    if own:
        key = tool.key(call.session.identity, call.arguments, tool.scope)
        changed = keys[0] not in (key, names.for_code(key, str(call.code)))
        # Its probe needs the arguments as they were, and an ignored one is not ours to store.
        if changed or not tool.keys_all:
            return None
        # Nor is the text of another user's similar call, which their purge might not find here.
        if len(keys) > 1 and entry.owner != call.owner:
            return None
    taken = [each for each in entry.probes if each[0] != probes.OWN]
    taken += [probes.inherited(tool.name, call.arguments, each) for each in own]
    # These go if the result is found to be wrong, and take the outer one along.
    reuse = await runtime.store.stamp(io, list(map(names.reuse_token, keys)), TOKEN_SECONDS)
    if reuse is None:
        return None
    # Only a declared function can be compared later: any number may be wrapped under a name.
    code = tool.find_code() if runtime.tools.get(tool.name) is tool else None
    return replace(
        entry,
        payload=b"",
        stamps=entry.stamps | reuse,
        approximate=entry.approximate or len(keys) > 1,
        probes=tuple(taken),
        steps=(*entry.steps, ((tool.name, tool.definition, code), entry.fetched_at)),
    )
