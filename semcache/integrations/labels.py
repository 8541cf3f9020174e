"""What a metric may say about an event: values from small fixed sets, and never who called."""

from semcache.events import Event

# From a hit in microseconds to a slow tool.
SECONDS = (0.0001, 0.001, 0.01, 0.04, 0.16, 0.64, 2.56, 10.24, 40.96)


def tool_label(event: Event) -> str:
    # A model can invent names without end.
    return "(no policy)" if event.reason == "no_policy" else event.tool


def labels(event: Event) -> dict[str, str]:
    return {"outcome": event.outcome, "tier": event.tier or "none", "reason": event.reason}
