"""Reading the stack to find which generator holds a `with` block, and which one is running."""

import asyncio
import contextlib
import inspect
import sys
from collections.abc import Container
from types import FrameType
from typing import Any

from semcache.support.confining import step_in

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ENTERING = frozenset({"__enter__", "__aenter__"})
_CONTEXT_MANAGERS = (
    contextlib._GeneratorContextManager.__enter__.__code__,
    contextlib._AsyncGeneratorContextManager.__aenter__.__code__,
)


def holder(frame: FrameType | None) -> FrameType | None:
    """Return the generator that may yield inside the block which `frame` is entering, if any.

    A `@contextmanager`, a pytest fixture and a confined generator don't count: whoever shares
    their context is meant to be inside the block.
    """
    root, by_hand = _task_root(), False
    while frame and frame.f_code is not step_in.__code__:
        code, driver = frame.f_code, frame.f_back
        if code.co_flags & _GENERATOR:
            if driver and (driver.f_code is step_in.__code__ or _is_pytest(driver)):
                return None
            if not driver or driver.f_code not in _CONTEXT_MANAGERS:
                return frame
        elif code.co_name not in _ENTERING:
            # A `with` statement ends before its function does. An `ExitStack` may not.
            by_hand = by_hand or not _ENTERING.isdisjoint(code.co_names)
            if not by_hand or _begins_task(frame, root):
                return None
        frame = driver
    return None


def running(generators: Container[FrameType]) -> FrameType | None:
    """Return the innermost of these generators that has called the present code, if any has."""
    frame: FrameType | None = sys._getframe(1)
    root, in_shared_loop = _task_root(), False
    while frame and frame.f_code is not step_in.__code__:
        if frame in generators:
            return None if in_shared_loop else frame
        # A loop that a generator runs may have other people's tasks, unless the loop is new.
        if _begins_task(frame, root):
            in_shared_loop = True
        elif frame.f_code is asyncio.run.__code__:
            in_shared_loop = False
        frame = frame.f_back
    return None


def is_sync_dependency() -> bool:
    """Return True if a pool thread is entering a block, and will return as soon as it has.

    FastAPI runs a sync dependency so, and the request never sees that thread's context.
    """
    frame, entering = sys._getframe(1), False
    while frame.f_back and (
        frame.f_code.co_name in _ENTERING or frame.f_code.co_flags & _GENERATOR
    ):
        frame, entering = frame.f_back, frame.f_code.co_name in _ENTERING
    return entering and _module(frame).startswith("anyio._backends")


def _is_pytest(frame: FrameType) -> bool:
    return _module(frame) in ("_pytest.fixtures", "pytest_asyncio.plugin")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _task_root() -> Any:
    """Return the outermost frame of the current asyncio task, if there is one."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    return task and getattr(task.get_coro(), "cr_frame", None)


def _begins_task(frame: FrameType, root: FrameType | None) -> bool:
    return frame is root or frame.f_code is asyncio.Handle._run.__code__
