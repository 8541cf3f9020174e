"""What an adapter tells the cache about a call."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from semcache.reasons import Reason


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
        source: The functions or objects behind the tool, which the cache takes the fingerprint
            of. Give the same ones at each call.
        code: Text that tells apart other tools of this name, such as a hash of their schemas.
        context: What the tool gets from the framework besides its arguments, by dotted names such
            as `ctx.deps`. It needs `source`. Its fields are part of the call, and one that can't
            be keyed keeps the call from being cached until the policy lists it in `ignore`.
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
        follow_up: The call only reports more of an earlier write, such as a result that was
            deferred. It invalidates as that write does, and uses no idempotency key.
        annotations: An MCP server's hints about the tool, for a recording.

    Examples:
        >>> from semcache.adapters import CallInfo
        >>> info = CallInfo(is_answer=lambda reply: reply["final"], content=lambda r: r["body"])
        >>> cache.declare("get_rate", ttl=30)
        >>> reply = cache.call("get_rate", {}, lambda: {"final": False, "body": 1.1}, info=info)
        >>> list(cache.entries(tool="get_rate"))
        []
    """

    is_answer: Callable[[Any], object] = lambda reply: True
    replaces_default: bool = False
    content: Callable[[Any], Any] = lambda reply: reply
    source: tuple[Any, ...] = ()
    code: str | None = None
    context: Mapping[str, Any] | None = None
    timed_out: Callable[[Any], bool] = lambda outcome: False
    paused: Callable[[Any], bool] = lambda outcome: False
    bypass: Reason | None = None
    must_run: Reason | None = None
    warning: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] | None = None
    follow_up: bool = False
    annotations: dict[str, Any] | None = None

    def accepts(self, reply: Any) -> bool:
        """Return True if `is_answer` allows this reply to be stored."""
        return is_yes(self.is_answer(reply))


NO_INFO = CallInfo()  # for a call that comes through no adapter


def is_yes(verdict: object) -> bool:
    """Return a user's verdict as a bool. Refuse a coroutine, which would always count as true."""
    if inspect.iscoroutine(verdict):
        verdict.close()
        raise TypeError("a test must be a plain function")
    return bool(verdict)
