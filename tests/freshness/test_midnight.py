"""Entries that end at midnight, and clocks that jump."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import pytest

from semcache import Cache, ConfigError
from semcache.freshness import midnight
from tests.harness import Harness

OSLO = ZoneInfo("Europe/Oslo")


@pytest.mark.parametrize(
    ("text", "relative"),
    [
        *(("Today's news", True), ("rain TOMORROW?", True), ("sales this week", True)),
        *(("last_7_days", True), ("thisMonth", True), ("3 days ago", True), ("on Friday", True)),
        *(("明天的天气", True), ("where day = CURRENT_DATE", True), ("next two weeks", True)),
        *(("by the end of the month", True), ("forToday", True), ("in 3 days", True)),
        *(("2027-03-01", False), ("snow in Oslo", False), ("last name", False), ("Chicago", False)),
    ],
)
def test_which_texts_are_relative(text, relative):
    assert midnight.is_relative({"filters": [{"q": text}]}) is relative


async def test_it_ends_at_the_zones_midnight_and_takes_a_workflow_along(mode):
    app = Harness(mode, tenant="t", user="u", timezone="Europe/Oslo")
    app.cache.declare("ask", ttl=3600, stale_if_error=3600)
    app.clock.now = datetime(2027, 3, 1, 23, 55, tzinfo=OSLO).timestamp()

    @app.workflow(ttl=3600)
    async def flow():
        return await app.call("ask", {"q": "rain today"}, app.clock.now)

    await app.call("ask", {"q": "rain in March"}, "old")
    first = await flow()
    assert app.last.ttl_remaining == 300
    app.clock.now += 301
    with pytest.raises(ZeroDivisionError):
        app.cache.call("ask", {"q": "rain today"}, lambda: 1 / 0)
    assert await flow() == first + 301
    assert await app.call("ask", {"q": "rain in March"}, "new") == "old"


def test_a_day_that_is_shortened_by_summer_time():
    start = datetime(2027, 3, 28, tzinfo=OSLO).timestamp()
    assert midnight.after(start, OSLO) - start == 23 * 3600


@pytest.mark.parametrize("month", [1, 7])
def test_with_no_zone_it_outlives_no_zones_midnight(month):
    start = datetime(2026, month, 15, tzinfo=OSLO).timestamp()
    for name in available_timezones():
        theirs = midnight.after(start, ZoneInfo(name))
        assert midnight.after(theirs - 60, None) == theirs, name
    assert midnight.after(start, None) == start + 3600


def test_an_unknown_zone():
    with pytest.raises(ConfigError, match="timezone: 'Oslo' is no known zone"):
        Cache(timezone="Oslo")


async def test_caching_goes_on_after_the_clock_is_set_back(stored_app):
    app = stored_app
    app.cache.declare("get", ttl=30)
    await app.call("get", {}, "future")
    app.clock.now -= 3600
    assert [await app.call("get", {}, "now"), await app.call("get", {}, "again")] == ["now", "now"]
