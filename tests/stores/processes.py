"""Running parts of a test in forked processes."""

import multiprocessing

FORK = multiprocessing.get_context("fork")


def started(function, *args):
    process = FORK.Process(target=function, args=args, daemon=True)
    process.start()
    return process


def finish(*processes):
    for process in processes:
        process.join(120)
    assert [process.exitcode for process in processes] == [0] * len(processes)
