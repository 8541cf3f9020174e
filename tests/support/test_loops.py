"""The background loop, and running a function on a thread."""

import os
import subprocess
import sys
import threading

import pytest

from semcache.support import loops
from semcache.support.loops import BackgroundLoop
from semcache.support.threads import in_thread
from tests.servers import eventually

either_start = pytest.mark.parametrize("name", ["semcache-test", None])


@either_start
def test_a_loop_turns_until_it_is_idle_and_can_be_woken_again(name):
    pauses = [None, None, 0.0, 0.001]
    loop = BackgroundLoop(pauses.pop, name=name)
    assert not loop.active
    for left in (1, 0):
        loop.wake()
        eventually(lambda: not loop.active)
        assert len(pauses) == left


@either_start
def test_a_wake_during_the_last_turn_gets_a_turn_of_its_own(name):
    turns = []

    def turn():
        turns.append(None)
        if len(turns) == 1:
            loop.wake()

    loop = BackgroundLoop(turn, name=name)
    loop.wake()
    eventually(lambda: not loop.active)
    assert len(turns) == 2


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_thread_that_failed_to_start_is_tried_again(error, monkeypatch):
    def refuse(function):
        raise error

    turned = threading.Event()
    loop = BackgroundLoop(turned.set, name=None)
    with monkeypatch.context() as patch:
        patch.setattr(loops, "start_without_locks", refuse)
        if error is RuntimeError:
            loop.wake()
        else:
            with pytest.raises(error):
                loop.wake()
    loop.wake()
    assert turned.wait(10)


def test_a_slow_loop_delays_no_other():
    release, turned = threading.Event(), threading.Event()
    BackgroundLoop(lambda: release.wait(10) and None, name=None).wake()
    BackgroundLoop(turned.set, name=None).wake()
    assert turned.wait(5)
    release.set()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_its_own_thread():
    parent, release, turned = os.getpid(), threading.Event(), []

    def turn():
        turned.append(os.getpid())
        if os.getpid() == parent:
            release.wait(10)

    loop = BackgroundLoop(turn, name=None)
    loop.wake()
    eventually(lambda: turned)
    if (child := os.fork()) == 0:
        try:
            assert not loop.active
            loop.wake()
            eventually(lambda: os.getpid() in turned)
            os._exit(0)
        finally:
            os._exit(1)
    release.set()
    assert os.waitpid(child, 0)[1] == 0


def test_only_an_active_loop_gets_a_last_chance_at_exit():
    program = """
import time
from semcache.support.loops import BackgroundLoop
idle = BackgroundLoop(lambda: None, name="idle", at_exit=lambda: print("idle"))
idle.wake()
while idle.active:
    time.sleep(0.001)
BackgroundLoop(lambda: 600, name="busy", at_exit=lambda: print("busy")).wake()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "busy\n"


def test_a_threads_future_has_its_result_or_its_exception():
    assert in_thread(divmod, 7, 2, name="semcache-test").result() == (3, 1)
    assert isinstance(in_thread(sys.exit, name="semcache-test").exception(), SystemExit)
