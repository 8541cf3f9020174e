"""Take the time zones of dateutil and pytz apart for the codec, and build them again.

A zone is stored as the call that makes it again, such as `gettz("Europe/Paris")`.
"""

import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from importlib import import_module
from typing import Any

from semcache.values.codec import Unstorable, unsupported

_ZONE_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*")  # and so no path outside the zone database
_SEASONS = datetime(2024, 1, 15), datetime(2024, 7, 15)


def least_bytes(value: Any) -> int:
    """Return a lower bound on the encoded size. A zone is always small."""
    return 0


def take_apart(zone: Any) -> list[Any]:
    """Return the name of one of `BUILDERS`, followed by the arguments that rebuild the zone."""
    if not isinstance(zone, tzinfo):
        raise unsupported(type(zone))
    parts = (_pytz_parts if type(zone).__module__.startswith("pytz") else _dateutil_parts)(zone)
    rebuilt = BUILDERS[parts[0]](*parts[1:])
    if rebuilt is not zone and (type(rebuilt) is not type(zone) or rebuilt != zone):
        raise Unstorable("it holds a time zone that can't be found again by its name")
    return parts


def _pytz_parts(zone: Any) -> list[Any]:
    if zone is import_module("pytz").utc:
        return ["pytz", "UTC"]
    # A named zone has one object for each offset that it has had, and these arguments tell which.
    return ["pytz" if zone.zone else "pytz_offset", *zone.__reduce__()[1]]


def _dateutil_parts(zone: Any) -> list[Any]:
    match type(zone).__name__:
        case "tzutc":
            return ["tzutc"]
        case "tzoffset":
            return ["tzoffset", zone.tzname(None), zone.utcoffset(None)]
        case "tzlocal":
            return ["tzlocal", _rules(zone)]
        # dateutil has no public way to ask these two for their names.
        case "tzstr":
            return ["tzstr", zone._s]
        case "tzfile":
            name = getattr(zone, "key", None) or zone._filename.rpartition("zoneinfo/")[2]
            return ["gettz", name] if _ZONE_NAME.fullmatch(name) else ["localtime", _rules(zone)]
    raise unsupported(type(zone))


def _rules(zone: tzinfo) -> list[Any]:
    """Return a zone's offset and name in January and July, to recognise a zone that has no name."""
    return [[zone.utcoffset(day), zone.tzname(day)] for day in _SEASONS]


def _local(zone: tzinfo, rules: list[Any]) -> tzinfo:
    """Return this machine's zone, provided that it matches that of the machine that stored it."""
    if _rules(zone) != rules:
        raise Unstorable("it holds a time zone that has no name and is not this machine's")
    return zone


def _named(name: str) -> Any:
    if not _ZONE_NAME.fullmatch(name) or (zone := _tz().gettz(name)) is None:
        raise Unstorable("it holds a time zone that this machine doesn't know")
    return zone


def _tz() -> Any:
    return import_module("dateutil.tz")


BUILDERS: dict[str, Callable[..., Any]] = {
    "tzutc": lambda: _tz().tzutc(),
    "tzoffset": lambda name, offset: _tz().tzoffset(name, offset),
    "tzstr": lambda text: _tz().tzstr(text),
    "gettz": _named,
    "tzlocal": lambda rules: _local(_tz().tzlocal(), rules),
    "localtime": lambda rules: _local(_tz().gettz(), rules),
    "pytz": lambda *state: import_module("pytz.tzinfo").unpickler(*state),
    "pytz_offset": lambda minutes: import_module("pytz").FixedOffset(minutes),
}
