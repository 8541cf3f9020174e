"""What an adapter tells the cache about a call."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec


class CallInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What an adapter knows about one call. Give it to `cache.call` or `cache.acall` as `info`.

    A *reply* is what the adapter's `execute` returns, such as a framework's message around the
    tool's own result. Every field is optional.

    Attributes:
        is_answer: Says whether a reply may be stored, by what the framework says of it. The
            policy's `cache_if` applies as well.
        replaces_default: `is_answer` holds a test of the user's own, so the built-in test for
            errors is left out.
        content: Gives the tool's own result from a reply, for `cache_if`, `{@result}`, recordings
            and the recognition of errors.
        code: Tells apart the tools that may go by this name, such as a hash of a remote tool's
            schema. Calls with different codes share no entry.
        timed_out: Says whether a write's reply or exception stands for a time-out, after which it
            may still commit.
        paused: Says whether a write's reply or exception means that it stopped for approval, so
            that its idempotency key is free for the run that follows.
        bypass: The event's reason, if this read may be neither served nor stored.
        must_run: The event's reason, if this read may not be served, but its result may be stored.
        warning: Logged once for the tool and that reason. It should say what to write.
        reads: Paths that this read depends on, besides those of its policy.
        writes: Makes the call a write to these paths, with no idempotency key, whatever its
            policy says.
        annotations: An MCP server's hints about the tool, for a recording.

    Example:
        ```python
        info = CallInfo(is_answer=lambda reply: reply["ok"], content=lambda reply: reply["body"])
        cache.call(name, arguments, execute, info=info)
        ```
    """

    is_answer: Callable[[Any], object] = lambda reply: True
    replaces_default: bool = False
    content: Callable[[Any], Any] = lambda reply: reply
    code: str | None = None
    timed_out: Callable[[Any], bool] = lambda outcome: False
    paused: Callable[[Any], bool] = lambda outcome: False
    bypass: str | None = None
    must_run: str | None = None
    warning: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] | None = None
    annotations: dict[str, Any] | None = None

    def __call__(self, reply: Any) -> bool:
        return is_yes(self.is_answer(reply))


NO_INFO = CallInfo()


def is_yes(verdict: object) -> bool:
    if inspect.iscoroutine(verdict):  # which would count as true
        verdict.close()
        raise TypeError("a test must be a plain function")
    return bool(verdict)
