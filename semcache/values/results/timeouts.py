"""Tell whether a write's back end may still commit after the tool has returned or raised."""

import re
from collections.abc import Iterator
from typing import Any

from semcache.values.results.errors import NO_REPLY, is_error
from semcache.values.results.jobs import is_unfinished
from semcache.values.results.reading import MAX_DEPTH, Fields, http_statuses, opened

# Matched in the message or the class name of something that is known to be an error. Only there do
# the single words after NO_REPLY mean a time-out: in an answer, an order may be "cancelled".
_GAVE_UP = re.compile(
    rf"{NO_REPLY}|deadline|disconnected|\b504\b"
    r"|(?<!be )(?<!already )(?<!is )cancell?ed",  # but not "this order cannot be cancelled"
    re.IGNORECASE,
)
_GAVE_UP_STATUSES = {408, 502, 504, 524}  # HTTP's time-outs, and "bad gateway"
_ENDS = 2000  # characters read at each end of a text; a traceback names its error last
_MAX_CAUSES = 10  # a chain of exceptions can loop


def says_timed_out(text: str) -> bool:
    """Return True if an error's text says that the wait for a reply ended without one."""
    return bool(_GAVE_UP.search(text[:_ENDS]) or _GAVE_UP.search(text[_ENDS:][-_ENDS:]))


def may_still_commit(outcome: Any, tool: str = "") -> bool:
    """Return True if a write that raised or returned this may take effect later.

    It may after a time-out, a cancellation or a lost connection, and if it only started a job.
    """
    if isinstance(outcome, BaseException):
        return _gave_up(outcome)
    outcome = opened(outcome)
    return is_unfinished(outcome, tool) or (
        is_error(outcome) and _mentions_time_out(outcome, MAX_DEPTH)
    )


def _gave_up(raised: BaseException) -> bool:
    """Return True if an exception, or one of its causes, ended the wait for a reply."""
    for error in _causes(raised):
        if isinstance(error, StopIteration | StopAsyncIteration):  # a stream's ordinary end
            return False
        if not isinstance(error, Exception):  # a cancellation or an interrupt
            return True
        if isinstance(error, ExceptionGroup):
            return any(map(_gave_up, error.exceptions))
        # HTTP, database and RPC clients each have a time-out class that isn't TimeoutError.
        texts = [cls.__name__ for cls in type(error).__mro__]
        texts += [argument for argument in error.args if isinstance(argument, str)]
        if any(map(says_timed_out, texts)):
            return True
    return False


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception and its causes, since clients wrap a time-out in errors of their own."""
    for _ in range(_MAX_CAUSES):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _mentions_time_out(error: Any, depth: int) -> bool:
    """Return True if some part of an error value says that it timed out."""
    if isinstance(error, BaseException):
        return _gave_up(error)
    if isinstance(error, str):
        return says_timed_out(error)
    parts = error[:3] if isinstance(error, list | tuple) else []
    if isinstance(error, Fields):
        flagged = any(value is True and says_timed_out(name) for name, value in error.items())
        if flagged or http_statuses(error) & _GAVE_UP_STATUSES:
            return True
        parts = [value for name, value in error.items() if name != "headers"]
    return depth > 0 and any(_mentions_time_out(opened(part), depth - 1) for part in parts)
