"""Where a block was entered, and what is being run there on behalf of a greenlet or a thread.

These get a copy of the context but a stack of their own, so their own frames don't show that a
generator started them. The frames of the code that waits for them do.
"""

import asyncio
import gc
import sys
import threading
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

from semcache.support.confining import step_in

# What `anext` and `async for` await. They have no attribute that names their generator.
_STEPS = frozenset({"async_generator_asend", "async_generator_athrow", "anext_awaitable"})


class Origin:
    """The present thread, task and greenlet."""

    def __init__(self) -> None:
        loop, greenlet = asyncio._get_running_loop(), _greenlet()
        task = asyncio.current_task(loop) if loop else None
        self._thread = threading.get_ident()
        self._task = None if task is None else weakref.ref(task)
        self._greenlet = None if greenlet is None else weakref.ref(greenlet)

    def is_this_thread(self) -> bool:
        return self._thread == threading.get_ident()

    def greenlet_frames(self) -> Iterator[FrameType]:
        """Yield the frames of the greenlets that wait for the present one, back to the origin."""
        greenlet, own = _greenlet(), self._greenlet and self._greenlet()
        while greenlet is not None and greenlet is not own and greenlet.parent is not None:
            greenlet = greenlet.parent
            yield from _stack(greenlet.gr_frame)

    def frames(self) -> list[FrameType]:
        """Return the frames that the origin is in now, as seen from another thread."""
        stack = list(_stack(sys._current_frames().get(self._thread)))
        if self._task is None:
            return stack
        task = self._task()
        awaiting = list(_awaited(task and task.get_coro()))
        return stack if awaiting and awaiting[0] in stack else awaiting


def _greenlet() -> Any:
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return getcurrent() if getcurrent else None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame and frame.f_code is not step_in.__code__:
        yield frame
        frame = frame.f_back


def _awaited(work: Any) -> Iterator[FrameType]:
    """Yield the frame of a coroutine, and those of all that it awaits."""
    while work is not None:
        if type(work).__name__ in _STEPS:
            work = gc.get_referents(work)[0]
        elif frame := getattr(work, "cr_frame", None) or getattr(work, "ag_frame", None):
            yield frame
            work = getattr(work, "cr_await", None) or getattr(work, "ag_await", None)
        else:
            return
