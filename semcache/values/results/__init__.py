"""Recognising a tool's result that is no answer: an error, an unfinished job or a time-out.

Agents' tools usually return their failures as values, so that the model can read them. The cache,
the adapters, the proxy, `suggest` and replay all ask here, so that they agree.

Only the outside of a result is read: the start of a text, and the top fields of an object. So
search results and rows that mention errors are answers, and a large result costs little. In doubt
a result is no answer, which costs a miss.
"""

from typing import Any, Literal

from semcache.values.results.errors import is_error
from semcache.values.results.jobs import is_unfinished
from semcache.values.results.reading import opened
from semcache.values.results.timeouts import may_still_commit, says_timed_out

__all__ = ["is_error", "is_unfinished", "may_still_commit", "says_timed_out", "why_no_answer"]


def why_no_answer(result: Any, tool: str = "") -> Literal["error_result", "unfinished"] | None:
    """Return the reason code for not storing a read's result, or None if it is an answer.

    The tool's name helps to tell a pending job from a pending order.
    """
    result = opened(result)
    if is_error(result):
        return "error_result"
    return "unfinished" if is_unfinished(result, tool) else None
