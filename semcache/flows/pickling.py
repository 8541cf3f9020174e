"""Carries what a cache has been told since it was made to its copy in another process.

`operating/copies.py` opens that copy. A decorated tool is left out here, since it travels with its
function: see `wrappers.py`.
"""

from typing import NamedTuple

from semcache.flows.runtime import RegisteredType, Runtime
from semcache.operating import copies
from semcache.policy import Policy


class PickledState(NamedTuple):
    """The state in a cache's pickle."""

    policies: dict[str, Policy]  # from `declare` and the config file, by tool
    types: list[RegisteredType]
    served: int  # whether there have been other callers than the default one; see `Callers`


def state_of(runtime: Runtime) -> PickledState:
    """Return the state to pickle."""
    policies = {name: tool.policy for name, tool in runtime.tools.items() if not tool.binder}
    return PickledState(policies, runtime.registered_types, runtime.session.served)


def restore(runtime: Runtime, state: PickledState) -> None:
    """Add what the copy lacks. A worker keeps its copy between tasks, so it may lack nothing."""
    with copies.lock:
        for name, policy in state.policies.items():
            if name not in runtime.tools:
                runtime.declare(name, policy.kind, policy)
        for registered in state.types[len(runtime.registered_types) :]:
            runtime.register_type(registered)
    runtime.session.raise_served(state.served)
