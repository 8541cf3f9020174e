"""Simulates a week of requests to sources that change by themselves, to test adaptive lifetimes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86_400.0, 604_800.0


@dataclass(frozen=True)
class Week:
    """The settings of one simulated week."""

    sources: int = 200
    requests: int = 100_000
    zipf: float = 1.0  # of popularity, which is unrelated to how often a source changes
    # The mean time between a source's changes is log-uniform between these.
    fastest: float = 10 * MINUTE
    slowest: float = 10 * DAY
    changes: Literal["random", "scheduled", "office", "swapped"] = "random"
    writes: float = 0.0  # the share of requests that change their source through the cache


WEEKS = {
    "mixed rates": Week(),
    "equal popularity": Week(zipf=0.0),
    "one rate": Week(fastest=2 * HOUR, slowest=2 * HOUR),
    "on a schedule": Week(changes="scheduled"),
    "office hours": Week(changes="office"),
    "rates swap midweek": Week(changes="swapped"),
    "20,000 sources": Week(sources=20_000),
    "5 sources": Week(sources=5),
    "5% writes": Week(writes=0.05),
}


class Request(NamedTuple):
    time: float
    source: int
    version: int  # the true answer at that time
    write: bool


def simulate(week: Week, seed: int) -> list[Request]:
    """Return the week's requests in order of time, each with its true answer."""
    random = np.random.default_rng(seed)
    # Traffic at noon is four times that at midnight.
    minutes = np.arange(0, WEEK, MINUTE)
    traffic = 1 - 0.6 * np.cos(2 * np.pi * minutes / DAY)
    times = random.choice(minutes, week.requests, p=traffic / traffic.sum())
    times = np.sort(times + random.uniform(0, MINUTE, week.requests))
    popularity = np.arange(1, week.sources + 1) ** -week.zipf
    sources = random.choice(week.sources, week.requests, p=popularity / popularity.sum())
    writes = random.random(week.requests) < week.writes

    gaps = np.exp(random.uniform(np.log(week.fastest), np.log(week.slowest), (2, week.sources)))
    versions = np.zeros(week.requests, int)
    order = np.argsort(sources, kind="stable")
    # `own` holds the positions of one source's requests.
    for own in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1):
        expected = _expected_changes(week, times[own], *gaps[:, sources[own[0]]])
        if week.changes == "scheduled":
            versions[own] = expected + random.random()
        else:
            versions[own] = np.cumsum(random.poisson(np.diff(expected, prepend=0).clip(0)))
        versions[own] += np.cumsum(writes[own])
    return list(map(Request, *(column.tolist() for column in (times, sources, versions, writes))))


def _expected_changes(week: Week, times: np.ndarray, gap: float, later_gap: float) -> np.ndarray:
    """Return how often a source is expected to have changed by each of the times."""
    if week.changes == "swapped":
        before = np.minimum(times, WEEK / 2)
        return before / gap + (times - before) / later_gap
    if week.changes == "office":  # a day's changes all fall between 9 and 17
        return (times // DAY * DAY + 3 * np.clip(times % DAY - 9 * HOUR, 0, 8 * HOUR)) / gap
    return times / gap
