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

# The tasks that were already running when their loop got the factory. Their creators are unknown.
older_tasks: set[Task] = set()


def watch_tasks(watcher: Watcher) -> None:
    """Tell the watcher of every task that the running loop, if there is one, creates from now."""
    _watchers.add(watcher)
    loop = asyncio._get_running_loop()
    if loop and not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
        for task in asyncio.all_tasks(loop):
            keep_while_running(task, older_tasks)


def keep_while_running(task: Task, tasks: set[Task]) -> None:
    """Hold the task in a set until it ends. Unlike a WeakSet, another thread can copy that."""
    tasks.add(task)
    task.add_done_callback(tasks.discard)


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
