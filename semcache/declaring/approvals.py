"""Noticing a read that asks a person something.

Their answer is for that call alone, so its result is not stored.
"""

import sys

from semcache.declaring.fingerprints import Fingerprint

# The ways to ask at a terminal, by package.
_PROMPTS = {
    "builtins": ("input",),
    "getpass": ("getpass",),
    "click": ("confirm", "prompt"),
    "typer": ("confirm", "prompt"),
    "rich": ("Confirm", "Prompt", "IntPrompt"),
}
# The ways to ask through a framework's context. An adapter sees which runs really ask.
_CONTEXT_MEMBERS = {
    "mcp": ("elicit", "input_responses"),
    "pydantic_ai": ("tool_call_approved", "tool_call_metadata"),
    "agents": ("is_tool_approved", "get_approval_status"),
    "google.adk": ("request_confirmation", "tool_confirmation"),
    "llama_index.core": ("wait_for_event",),
}


def way_of_asking(fingerprint: Fingerprint, has_adapter: bool) -> str | None:
    """Return the name, such as "input", by which a tool's code may ask a person, or None.

    With `has_adapter`, questions through a framework's context are left to the adapter, which sees
    whether a call really asks.
    """
    found = []
    for package, names in _PROMPTS.items():
        found += [name for name in names if fingerprint.uses(package, name)]
    if not has_adapter:
        for package, names in _CONTEXT_MEMBERS.items():
            if package in sys.modules:
                found += [name for name in names if name in fingerprint.names]
    return next((name for name in found if name not in fingerprint.rules.ignored), None)


def graph_holds_an_answer() -> bool:
    """Return True inside a LangGraph step that was resumed with an answer to `interrupt()`.

    This reads LangGraph's private state, which is why its extra has an upper bound.
    """
    if (module := sys.modules.get("langgraph.config")) is None:
        return False
    try:
        settings = module.get_config().get("configurable", {})
    except RuntimeError:  # no graph is running
        return False
    if (step := settings.get("__pregel_scratchpad")) is None:
        return False
    by_id = settings.get("__pregel_resuming") and settings.get("__pregel_resume_map")
    return bool(step.resume or by_id or step.get_null_resume(False) is not None)
