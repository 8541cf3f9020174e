"""Running CPU-bound jobs in forked processes, and reporting their progress."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")

# A job calls its argument after each step.
Job = Callable[[Callable[[], None]], T]

_MOST_WORKERS = 8
_inherited: tuple[Sequence[Job[Any]], Any]  # in a worker: the jobs, and the shared count of steps


def cores() -> int:
    """Return how many jobs can run at once.

    Jobs are inherited through `fork` rather than pickled. That is safe only on Linux, so elsewhere
    the answer is 1.
    """
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if sys.platform == "linux" else 1


def run_all(jobs: Sequence[Job[T]], progress: Callable[[int], None]) -> list[T]:
    """Run each job in a process of its own, and return their results. A single job runs here.

    `progress` is called now and then with the number of steps that all the jobs have taken.
    """
    if len(jobs) == 1:
        done = 0

        def step() -> None:
            nonlocal done
            progress(done := done + 1)

        return [jobs[0](step)]
    context = multiprocessing.get_context("fork")
    steps = context.Array("q", len(jobs), lock=False)
    with ProcessPoolExecutor(
        len(jobs), context, initializer=_inherit, initargs=(jobs, steps)
    ) as pool:
        running = [pool.submit(_run, number) for number in range(len(jobs))]
        while wait(running, timeout=0.2).not_done:
            progress(sum(steps))
        progress(sum(steps))
        return [job.result() for job in running]


def _inherit(jobs: Sequence[Job[Any]], steps: Any) -> None:
    global _inherited
    _inherited = jobs, steps


def _run(number: int) -> Any:
    jobs, steps = _inherited

    def step() -> None:
        steps[number] += 1

    return jobs[number](step)
