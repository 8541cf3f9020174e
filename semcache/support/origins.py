"""Finding out, from a thread or greenlet, whether a generator started it.

A thread or greenlet gets a copy of its starter's context, but a stack of its own, which doesn't
show the generator. So this module reads the frames of the code that is waiting for it: the place
where the context's block was entered, and the tasks that were started there.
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
from semcache.support.task_factory import TaskSet

# What `anext` and `async for` await. They have no attribute that names their generator.
_STEPS = frozenset({"async_generator_asend", "async_generator_athrow", "anext_awaitable"})


class Origin:
    """The thread, task and greenlet in which a block was entered."""

    def __init__(self) -> None:
        loop, greenlet = asyncio._get_running_loop(), _greenlet()
        task = asyncio.current_task(loop) if loop else None
        self._thread = threading.get_ident()
        self._task = None if task is None else weakref.ref(task)
        self._greenlet = None if greenlet is None else weakref.ref(greenlet)
        self.child_tasks = TaskSet()  # those that were started with the block's context

    @property
    def task(self) -> "asyncio.Task[Any] | None":
        return self._task() if self._task else None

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
        return self._thread_frames() if self._task is None else self.frames_of(self.task)

    def frames_of(self, task: "asyncio.Task[Any] | None") -> list[FrameType]:
        """Return a task's frames: the thread's stack if it is running, or else what it awaits."""
        coroutine = task.get_coro() if task else None
        awaiting = list(_awaited(coroutine))
        if awaiting and getattr(coroutine, "cr_running", True):
            stack = self._thread_frames()
            return stack if awaiting[0] in stack else list(_awaited(coroutine))
        return awaiting

    def _thread_frames(self) -> list[FrameType]:
        return list(_stack(sys._current_frames().get(self._thread)))


def _greenlet() -> Any:
    """Return the current greenlet, or None if the program doesn't use greenlets."""
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return getcurrent() if getcurrent else None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield a frame and its callers, as far as the edge of any `cache.stream`."""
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
