"""Running one function on a thread of its own.

Use `in_thread`. `start_without_locks` is only for code that may not take a lock. For work that
repeats, see `semcache.support.loops`.
"""

import _thread
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(function: Callable[..., T], *args: Any, name: str, daemon: bool = True) -> Future[T]:
    """Call `function(*args)` on a new thread, and return a future of its result or exception.

    This differs from a standard executor in that a function which hangs doesn't keep the program
    from exiting, unless `daemon` is False. The future can't be cancelled. The thread has no
    context variables; to give it the caller's, write `in_thread(copy_context().run, function)`.

    Raises `RuntimeError` if Python can't start a thread, as it can't while it exits.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result = function(*args)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    threading.Thread(target=work, name=name, daemon=daemon).start()
    return future


def start_without_locks(function: Callable[[], object]) -> None:
    """Call a function on a new daemon thread, without taking any lock to start it.

    `threading.Thread.start` takes locks, which is unsafe in two places. A finaliser may run while
    its own thread holds one of them. And a `KeyboardInterrupt` in the middle of `start` can leave
    one locked for good. In return, this thread has no name and no future.

    Raises `RuntimeError` if Python can't start a thread.
    """
    _thread.start_new_thread(function, ())
