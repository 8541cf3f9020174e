"""Categories, computed lifetimes, jitter and staleness."""

import pytest

from semcache import Cache, ConfigError
from tests.freshness.support import Rig

PRESETS = {
    "weather": 1800,
    "location": 600,
    "database": 300,
    "aggregation": 300,
    "filesystem": 600,
    "computation": 3600,
}


@pytest.mark.parametrize(("category", "seconds"), PRESETS.items())
def test_a_category_lasts_exactly_its_preset(category, seconds):
    rig = Rig(category=category)
    rig.read()
    rig.now += seconds - 0.5
    rig.read()
    assert rig.fetches == 1
    rig.now += 0.5
    rig.read()
    assert (rig.fetches, rig.events[-1].reason) == (2, "expired")


def test_a_config_overrides_and_adds_categories(tmp_path):
    config = tmp_path / "semcache.toml"
    tools = {"forecast": "weather", "price": "quotes", "cat": "filesystem"}
    tables = "".join(f'[tools.{name}]\ncategory = "{kind}"\n' for name, kind in tools.items())
    config.write_text(f"[categories]\nweather = 60\nquotes = 5\n{tables}")
    events = []
    cache = Cache.from_config(config, clock=lambda: 0, on_event=events.append, tenant="t", user="u")
    for name in tools:
        cache.call(name, {}, lambda: 1)
    assert [event.ttl_remaining for event in events] == [60, 5, 600]


def test_a_ttl_beats_a_category():
    assert Rig(ttl=7, category="weather").lifetime() == 7


def test_an_unknown_category_suggests_the_nearest():
    with pytest.raises(ConfigError, match="did you mean 'weather'"):
        Rig(category="wether")


def test_a_lifetime_can_come_from_the_result_and_a_category_caps_it():
    rig = Rig(ttl=lambda seconds: seconds, category="database")
    rig.values = {"short": 20, "long": 9000, "endless": float("inf")}
    assert [rig.lifetime(key) for key in rig.values] == [20, 300, 300]


@pytest.mark.parametrize("seconds", [0, -5, None, float("nan"), float("inf"), "soon"])
def test_a_result_with_no_usable_lifetime_is_returned_but_not_kept(seconds):
    rig = Rig(ttl=lambda result: seconds)
    assert [rig.read(), rig.read()] == [0, 0]
    assert (rig.fetches, rig.events[-1].not_stored) == (2, "no_lifetime")


def test_a_ttl_function_that_raises_warns_once(caplog):
    rig = Rig(ttl=lambda result: result["expires_in"])
    assert [rig.read(), rig.read()] == [0, 0]
    assert caplog.text.count("ttl function failed") == 1


def test_jitter_only_shortens_and_repeats_with_the_seed():
    def lifetimes(seed):
        rig = Rig(options={"seed": seed}, ttl=100, jitter=0.2)
        return [rig.lifetime(key) for key in range(200)]

    first = lifetimes(1)
    assert 80 <= min(first) < 82
    assert 98 < max(first) <= 100
    assert first == lifetimes(1) != lifetimes(2)


def test_hits_report_staleness_and_age_past_three_tenths():
    rig = Rig(ttl=100)
    for rig.now in (1000, 1030, 1031, 1099):
        rig.read()
    assert [event.staleness for event in rig.events] == pytest.approx([0, 0.3, 0.31, 0.99])
    assert [event.aging for event in rig.events] == [False, False, True, True]
    assert rig.cache.ledger.total.aging_hits == 2


def test_a_lifetime_counts_from_the_start_of_the_fetch():
    rig = Rig(ttl=1)

    @rig.cache.read(ttl=100)
    def slow():
        rig.now += 40

    slow()
    assert rig.events[-1].ttl_remaining == 60
