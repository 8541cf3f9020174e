from collections import Counter

import pytest

from benchmarks.intervals import interval
from benchmarks.workload import report
from benchmarks.workload import run as command
from benchmarks.workload.configurations import CONFIGURATIONS, build
from benchmarks.workload.generator import Workload, generate
from benchmarks.workload.phrases import phrase
from benchmarks.workload.playing import Clock, fault, play
from benchmarks.workload.world import READS, WRITES, Step


def run(name, workload):
    clock = Clock()
    return play(generate(workload, 0), build(name, workload, clock, None), clock)


def test_the_stream_has_the_stated_mix():
    [requests] = generate(Workload("short"), 0).values()
    steps = [step for request in requests for step in request.steps]
    tools = Counter(step.tool for step in steps)
    reads = sum(tools[name] for name in READS)
    lengths = Counter(len(request.steps) for request in requests)
    assert (len(requests), round(requests[-1].time)) == (15_000, 160)
    assert set(lengths) == {1, 2, 3, 4}
    assert lengths[1] / 15_000 == pytest.approx(7 / 9, abs=0.015)
    assert sum(tools[name] for name in WRITES) / len(steps) == pytest.approx(0.04, abs=0.005)
    for name, spec in READS.items():
        assert tools[name] / reads == pytest.approx(spec.share, abs=0.01)
    searches = [step for step in steps if step.tool == "search"]
    reworded = sum(step.arguments["query"] != phrase(step.subject) for step in searches)
    assert reworded / len(searches) == pytest.approx(0.1, abs=0.025)
    ranks = Counter(step.subject for step in steps)
    assert ranks[0] / ranks[1] == pytest.approx(2**1.5, rel=0.1)
    assert len({phrase(term) for term in range(5000)}) == 5000


def test_untrue_answers_are_told_apart():
    def kind(tool, answer):
        return fault(Step(tool, {}, 7, 0, 0), answer, ["acme", 7, "new"])

    assert kind("file", ["acme", 7, "old"]) == "stale"
    assert kind("weather", ["acme", 7, "old"]) == "outdated"
    assert kind("search", ["acme", 8, "new"]) == kind("file", ["other", 7, "new"]) == "wrong"


@pytest.mark.parametrize("writes", [0.04, 0.30])
def test_the_full_system_nears_the_ceiling_with_nothing_stale(writes):
    workload = Workload("short", 2000, writes)
    full, ceiling, memo = (run(name, workload) for name in ("full", "ceiling", "memo"))
    assert full["stale"] == ceiling["stale"] == ceiling["outdated"] == 0 < memo["stale"]
    assert report.avoided(full) >= 0.97 * report.avoided(ceiling)


def test_the_command_runs_every_configuration(tmp_path, capsys):
    chart = tmp_path / "chart.png"
    arguments = f"--seeds 2 --requests 150 --settings long --variants main tenants --chart {chart}"
    assert command.main(arguments.split()) == 0
    output = capsys.readouterr().out
    assert all(title in output for title in CONFIGURATIONS.values())
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_tenants_that_share_a_redis_get_their_own_answers():
    [on_redis] = command.measure(Workload("long", 150, tenants=15), ["full"], seeds=1)["full"]
    assert on_redis["wrong"] == 0 < report.avoided(on_redis)


def test_the_statistics_match_worked_examples():
    assert interval([1, 2, 3]) == pytest.approx((2, 4.3027 / 3**0.5), rel=1e-4)
    # Six gains out of six have a chance of 2 in 64, which Holm doubles for the smaller of two.
    assert report.p_values([[1, 2, 3, 4, 5, 6], [0] * 6]) == pytest.approx([4 / 64, 1])
