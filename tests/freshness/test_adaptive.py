import random
import tracemalloc
from dataclasses import replace

import pytest

from benchmarks.quality.adaptive import compare, play
from benchmarks.quality.weeks import WEEKS, simulate
from semcache import Adaptive, Cache, ConfigError
from semcache.freshness import adaptive
from tests.freshness.support import Rig

BOUNDS = Adaptive(min_ttl=10, max_ttl=1000)


def outlive(rig, times, change=False, key="a"):
    """Fetch a key again each time that it expires, and give the lifetimes."""
    lifetimes = []
    for _ in range(times):
        rig.values[key] = rig.values.get(key, 0) + change
        lifetimes.append(rig.lifetime(key))
        rig.now += lifetimes[-1] + 0.001
    return lifetimes


@pytest.mark.parametrize(("ttl", "first"), [(100, 100), (1, 10), (5000, 1000)])
def test_it_starts_from_the_declared_lifetime_within_the_bounds(ttl, first):
    assert Rig(ttl=ttl, adaptive=BOUNDS).lifetime() == first


def test_it_follows_a_source_to_each_bound_and_back():
    rig = Rig(ttl=100, adaptive=BOUNDS)
    assert outlive(rig, 100)[-1] == pytest.approx(1000)
    falling = outlive(rig, 150, change=True)
    assert falling[30] < 50
    assert falling[-1] == pytest.approx(10)
    assert outlive(rig, 1500)[-1] == pytest.approx(1000)


def test_keys_of_one_tool_get_their_own_lifetimes():
    rig, latest = Rig(ttl=100, adaptive=BOUNDS), {}
    for rig.now in range(0, 30_000, 20):
        rig.values["busy"] = rig.now // 300
        for key in ("busy", "calm"):
            rig.read(key)
            if rig.events[-1].outcome == "miss":
                latest[key] = rig.events[-1].ttl_remaining
    assert latest["calm"] > 5 * latest["busy"]


def test_a_change_by_a_write_teaches_nothing():
    def lifetimes(change):
        rig, seen = Rig(ttl=100, adaptive=BOUNDS), []
        for _ in range(50):
            rig.values["a"] = rig.values.get("a", 0) + change
            rig.cache.invalidate("things/a")
            seen.append(rig.lifetime())
            assert rig.read() == rig.values["a"]
            rig.now += 5
        return seen

    assert lifetimes(change=True) == lifetimes(change=False)


def test_no_history_or_jitter_takes_a_lifetime_out_of_bounds():
    rig, draw = Rig(ttl=100, adaptive=BOUNDS, jitter=0.5), random.Random(0)
    for _ in range(3000):
        rig.now += draw.choice([0, 1e-9, -2, 1, 30, 1e3, 1e6])
        key = draw.randrange(6)
        rig.values[key] = draw.randrange(key + 1)
        rig.read(key)
    misses = [event for event in rig.events if event.outcome == "miss"]
    # A store keeps the later of two fetches, so one after the clock went back may be refused.
    assert {event.not_stored for event in misses} <= {None, "raced_write"}
    assert all(9.999 < event.ttl_remaining < 1000.001 for event in misses if not event.not_stored)


def test_memory_stops_growing(monkeypatch):
    monkeypatch.setattr(adaptive, "MAX_KEYS", 200)
    learner = adaptive.Learner(BOUNDS, 100)
    tracemalloc.start()
    for number in range(5000):
        learner.fetched(f"key {number}", bytes(10_000), number, after_write=False)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 200 * 1000


def test_it_is_set_in_a_config_file(tmp_path):
    config = tmp_path / "semcache.toml"
    config.write_text("[tools.rate]\nttl = 60\nadaptive = { min_ttl = 10, max_ttl = 1000 }\n")
    assert Cache.from_config(config).policy("rate").adaptive == BOUNDS


def test_settings_that_make_no_sense_are_refused():
    with pytest.raises(ConfigError, match="min_ttl is above max_ttl"):
        Adaptive(min_ttl=5, max_ttl=1)
    with pytest.raises(ConfigError, match="stale_share"):
        Adaptive(min_ttl=1, max_ttl=5, stale_share=1.5)
    with pytest.raises(ConfigError, match="can't also be adaptive"):
        Rig(ttl=len, adaptive=BOUNDS)


@pytest.mark.parametrize("target", [0.02, 0.10])
def test_over_a_week_it_keeps_its_aim_with_a_fifth_fewer_calls_than_any_fixed_lifetime(target):
    week = replace(WEEKS["mixed rates"], sources=40, requests=20_000)
    requests = simulate(week, seed=0)
    result = compare(requests, target)
    assert result.fixed == play(requests, ttl=result.fixed_ttl)
    assert result.adaptive.stale_share == pytest.approx(target, rel=0.25)
    assert result.fixed.stale_share >= result.adaptive.stale_share
    assert result.saving >= 0.2


def test_a_worker_learns_from_entries_that_another_fetched(tmp_path):
    def first_own_lifetime(change):
        url = f"sqlite:///{tmp_path}/{change}.db"
        one_back_end = {"ignore_settings": ["now", "values"]}
        fetcher, watcher = (Rig(url, one_back_end, ttl=100, adaptive=BOUNDS) for _ in range(2))
        for _ in range(30):
            fetcher.values["a"] = fetcher.values.get("a", 0) + change
            lifetime = fetcher.lifetime()
            watcher.now = fetcher.now + 1
            watcher.read()
            fetcher.now += lifetime + 1
        watcher.now = fetcher.now
        assert watcher.fetches == 0
        with fetcher.cache, watcher.cache:
            return watcher.lifetime()

    assert first_own_lifetime(change=True) < 100 < first_own_lifetime(change=False)
