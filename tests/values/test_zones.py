"""Datetimes in the time zones of dateutil and pytz."""

import io
import time
from datetime import datetime
from importlib.resources import files

import pandas as pd
import pytest
import pytz
from dateutil import parser, tz

from semcache.values import codec

TWICE = datetime(2026, 11, 1, 1, 30)  # in New York, as the clocks go back
NEW_YORK = pytz.timezone("America/New_York")
MOMENTS = [
    parser.isoparse("2027-02-03T10:00:00Z"),
    parser.isoparse("2027-02-03T10:00:00+01:00"),
    TWICE.replace(tzinfo=tz.tzoffset("IST", 19800)),
    TWICE.replace(tzinfo=tz.tzlocal()),
    TWICE.replace(tzinfo=tz.gettz()),
    TWICE.replace(tzinfo=tz.tzstr("EST5EDT")),
    TWICE.replace(tzinfo=tz.gettz("America/New_York")),
    TWICE.replace(tzinfo=tz.gettz("America/New_York"), fold=1),
    TWICE.replace(tzinfo=pytz.utc),
    TWICE.replace(tzinfo=pytz.FixedOffset(-90)),
    TWICE.replace(tzinfo=pytz.timezone("Etc/GMT+3")),
    NEW_YORK.localize(TWICE, is_dst=True),
    NEW_YORK.localize(TWICE, is_dst=False),
    pd.Timestamp("2027-02-03", tz=tz.gettz("Europe/Paris")),
]


def facts(moment):
    return type(moment), type(moment.tzinfo), moment.isoformat(), moment.tzname(), moment.fold


async def test_they_are_keys_and_results(app):
    app.cache.declare("echo", ttl=60)
    distinct = {codec.encode(moment, 1000): moment for moment in MOMENTS}.values()
    assert len(distinct) >= len(MOMENTS) - 1  # the two ways to the local zone may be one
    for moment in distinct:
        await app.call("echo", {"at": moment}, moment)
        assert app.last.outcome == "miss"
        served = await app.call("echo", {"at": moment})
        assert facts(served) == facts(moment) and served.tzinfo == moment.tzinfo


def test_a_zone_that_its_name_would_not_bring_back_is_refused():
    tokyo = files("tzdata").joinpath("zoneinfo/Asia/Tokyo").read_bytes()
    for zone in tz.tzfile(io.BytesIO(tokyo), "Europe/Paris"), tz.tzstr("GMT+3", posix_offset=True):
        with pytest.raises(codec.Unstorable, match="time zone"):
            codec.encode(TWICE.replace(tzinfo=zone), 1000)


def test_a_local_time_is_not_read_in_another_zone(monkeypatch):
    stored = codec.encode(TWICE.replace(tzinfo=tz.tzlocal()), 1000)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-11:11")
        time.tzset()
        try:
            with pytest.raises(codec.Unstorable, match="not this machine's"):
                codec.decode(stored)
        finally:
            patch.undo()
            time.tzset()
