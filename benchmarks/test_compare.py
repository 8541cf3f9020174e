"""The comparison of `make compare`: each mode's time for the whole trace, with its hits."""

import dataclasses

import pytest

from semcache.declaring.config import load_config
from semcache.evaluation.compare.recording import record
from semcache.evaluation.replay import BASELINES
from semcache.evaluation.replaying.player import Player
from semcache.evaluation.replaying.variants import with_semantic
from semcache.evaluation.traces.reading import read_calls


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    trace, config = record(tmp_path_factory.mktemp("compare"))
    return read_calls(trace), load_config(config)


@pytest.mark.benchmark(group="exact and semantic hit rates")
@pytest.mark.parametrize("mode", ["exact", *BASELINES])
def test_hit_rate(benchmark, workload, mode, capsys):
    calls, config = workload
    player = Player(config, with_semantic(config, BASELINES[mode]) if mode in BASELINES else None)
    player.cache.load_models()
    benchmark.pedantic(lambda: [player.play(call) for call in calls], rounds=1)
    counts = player.total
    benchmark.extra_info.update(dataclasses.asdict(counts), hit_rate=counts.hits / counts.reads)
    with capsys.disabled():
        print(
            f"\n{mode}: {counts.hits} hits in {counts.reads} calls "
            f"({counts.hits / counts.reads:.1%}), {counts.worse} worse and {counts.better} better"
        )
    assert counts.reads == len(calls)
