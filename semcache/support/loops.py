"""A background loop, whose thread exists only while there is work to do.

Its owner records some work and then calls `wake`. The loop calls the owner's `turn` until that
says it is idle, and then the thread ends:

    def send_later(self, message):
        self._unsent.append(message)
        self._loop.wake()

    def _turn(self):
        self._try_to_send()
        return RETRY_SECONDS if self._unsent else None

Each loop has its own thread, so a turn that waits for a slow store delays no other loop.
"""

import atexit
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack

from semcache.support import forks
from semcache.support.threads import start_without_locks

# Does one round of work. Returns the seconds to pause before the next, or None if it is idle.
Turn = Callable[[], float | None]


class BackgroundLoop:
    """Calls `turn` again and again on a daemon thread, from a `wake` until it returns None.

    Turns never overlap, and every `wake` is followed by a turn that begins after it. The thread
    keeps `turn`, and so its owner, alive. In a forked child the loop is idle until it is woken.

    Args:
        turn: One round of work. To close the loop, have it return None.
        name: The thread's name. With None, the thread is started by `start_without_locks`, so
            that `wake` is safe in a finaliser and under a `KeyboardInterrupt`.
        first_pause: The seconds between the start of the thread and its first turn.
        at_exit: Called if the program exits while the loop is active, as a last chance to
            finish the work.
    """

    def __init__(
        self,
        turn: Turn,
        *,
        name: str | None,
        first_pause: float = 0.0,
        at_exit: Callable[[], object] | None = None,
    ) -> None:
        self._turn = turn
        self._name = name
        self._first_pause = first_pause
        self._at_exit = at_exit
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._woken = False  # since the last turn began
        self._has_thread = False
        # `wake` takes no lock, so two at once may each start a thread. The second waits for this.
        self._turning = threading.Lock()

    @property
    def active(self) -> bool:
        """Whether a turn is running, or has been asked for."""
        return self._has_thread or self._woken

    def wake(self) -> bool:
        """Ask for a turn. Return False if no thread could start; the next `wake` tries again."""
        self._woken = True
        if self._has_thread:
            return True
        if self._at_exit:
            _with_exit_work[self] = None
        try:
            self._has_thread = True
            if self._name is None:
                start_without_locks(self._run)
            else:
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
        except RuntimeError:  # out of threads, or exiting
            self._has_thread = False
            return False
        except BaseException:
            self._has_thread = False
            raise
        return True

    def _run(self) -> None:
        try:
            with self._turning:
                pause: float | None = self._first_pause
                while pause is not None:
                    time.sleep(pause)  # even 0 hands the GIL to a caller who is waiting for it
                    self._woken = False
                    pause = self._turn()
        finally:
            self._has_thread = False
            if self._woken:  # too late for the last turn, and too early to start a thread
                self.wake()


# The loops that have an `at_exit`, as an ordered set, in the order in which they were first woken.
_with_exit_work: weakref.WeakKeyDictionary[BackgroundLoop, None] = weakref.WeakKeyDictionary()


@atexit.register
def _finish_at_exit() -> None:
    # The stack runs them from last to first, and all of them even if one raises.
    with ExitStack() as stack:
        for reference in _with_exit_work.keyrefs():
            stack.callback(_finish, reference())


def _finish(loop: BackgroundLoop | None) -> None:
    if loop and loop.active and loop._at_exit:
        loop._at_exit()
