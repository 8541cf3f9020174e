"""Adapters for agent frameworks, MCP and telemetry.

Each adapter imports its own framework, which comes with an extra. This file holds the little that
they share: the error for a missing extra, and the labels and buckets of metrics.
"""

import contextlib
from collections.abc import Iterator

from semcache.events import Event

# The bounds of a histogram of durations in seconds, from a fast hit to a slow tool.
DURATION_BUCKETS = (0.0001, 0.001, 0.01, 0.04, 0.16, 0.64, 2.56, 10.24, 40.96)


@contextlib.contextmanager
def require(extra: str) -> Iterator[None]:
    """Wrap optional imports, so that the error for a missing module names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from semcache's {extra!r} extra; "
            f'in a clone of semcache, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error


def tool_label(event: Event) -> str:
    """Return the tool's name for a metric.

    Tools with no policy share one label, because a model can invent any number of names.
    """
    return "(no policy)" if event.reason == "no_policy" else event.tool


def outcome_labels(event: Event) -> dict[str, str]:
    """Return a metric's other labels, which come from small fixed sets and never name a caller."""
    return {"outcome": event.outcome, "tier": event.tier or "none", "reason": event.reason}
