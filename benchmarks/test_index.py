"""A whole semantic hit with 1,000 and with 100,000 entries in its bucket.

    pytest benchmarks/test_index.py

An insert and an expiry come before every round. Filling the large bucket takes a few minutes.
"""

import pytest

from benchmarks.index_workload import Workload

ROUNDS = 500


@pytest.mark.timeout(3600)
@pytest.mark.benchmark(group="semantic hit by bucket size")
@pytest.mark.parametrize("size", [1_000, 100_000])
def test_semantic_hit(benchmark, size):
    workload, right = Workload(size), []

    def churn():
        workload.ask(workload.next_text())
        return workload.live_pair(), {}

    def reword(text, rewording):
        result = workload.ask(rewording)
        if workload.event.tier == "semantic":
            right.append(result == text)

    benchmark.pedantic(reword, setup=churn, rounds=ROUNDS)
    benchmark.extra_info.update(calls=ROUNDS, hits=len(right), wrong=right.count(False))
    assert len(right) > ROUNDS / 2, "the median is no longer that of a hit"
