"""Seeing each asyncio task as it is created, which is the only time that its creator is known.

`blocks.py` needs this once a generator holds a session, and only then is it installed on a loop.
"""

import asyncio
import weakref
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, Protocol

Task = asyncio.Task[Any]


class Watcher(Protocol):
    """What the factory tells of each new task."""

    def before_task(self, context: Context) -> Callable[[], object]:
        """Prepare the context of a task, and return a function that undoes any change."""

    def after_task(self, context: Context, task: Task) -> None:
        """Note the task that runs in this context."""


_watchers: "weakref.WeakSet[Watcher]" = weakref.WeakSet()


class TaskSet:
    """A set of tasks that keeps none alive. Unlike a `WeakSet`, another thread can read it."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[Task]] = set()

    def add(self, task: Task) -> None:
        self._references.add(weakref.ref(task, self._references.discard))

    def running(self) -> list[Task]:
        tasks = (reference() for reference in self._references.copy())
        return [task for task in tasks if task is not None and not task.done()]


# The tasks that were already running when their loop got the factory. Their creators are unknown.
older_tasks = TaskSet()


def watch_tasks(watcher: Watcher) -> None:
    """Tell the watcher of every task that the running loop, if there is one, creates from now."""
    _watchers.add(watcher)
    loop = asyncio._get_running_loop()
    if loop and not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
        for task in asyncio.all_tasks(loop):
            older_tasks.add(task)


class _TaskFactory:
    """Wraps a loop's own task factory, or its default."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        given = options.pop("context", None)
        context = copy_context() if given is None else given
        watchers = list(_watchers)
        undo = [watcher.before_task(context) for watcher in watchers]
        if self._inner is None:
            task = asyncio.Task(coroutine, loop=loop, context=context, **options)
        elif given is None:  # some factories take no context
            task = context.run(self._inner, loop, coroutine, **options)
        else:
            task = self._inner(loop, coroutine, context=context, **options)
        for watcher in watchers:
            watcher.after_task(context, task)
        if given is not None:  # its owner may use that context again
            task.add_done_callback(lambda _: [each() for each in undo], context=given)
        return task

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)  # anyio recognises the eager factory by its attributes
