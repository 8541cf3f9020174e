"""From the outcome of a read to its event."""

from time import perf_counter

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Ran
from semcache.events import Event


def event_of(call: Call, outcome: Hit | Ran) -> Event:
    event = _hit(call, outcome) if isinstance(outcome, Hit) else _ran(call, outcome)
    if (miss := outcome.miss) and (search := miss.search):
        event.similarity, event.source = search.similarity, search.source
        if event.reason == "not_found":  # what became of its own entry says more
            event.reason = search.reason
    event.duration = perf_counter() - call.began
    event.overhead = event.duration - call.waited
    return event


def _hit(call: Call, hit: Hit) -> Event:
    tool, entry = call.tool, hit.entry
    event = Event(
        tool.name,
        "hit",
        hit.reason,
        tool.policy.version,
        hit.key,
        hit.tier,
        entry.fetched_at,
        entry.fetch_seconds,
        entry.expires_at - hit.now,
        hit.staleness,
        entry.cost,
        entry.approximate or hit.tier == "semantic",
    )
    if hit.in_place_of is not None:  # the tool ran, so nothing was saved
        event.error, event.fetch_seconds, event.cost = type(hit.in_place_of).__name__, 0.0, 0.0
    return event


def _ran(call: Call, ran: Ran) -> Event:
    if ran.shadowing:
        event = _hit(call, ran.shadowing)
        event.outcome = "shadow"
    else:
        miss, tool = ran.miss, call.tool
        event = Event(tool.name, "bypass" if miss.bypass else "miss", miss.reason)
        event.version, event.key = tool.policy.version, miss.key or None
        event.not_stored = None if miss.bypass else ran.not_stored
    if fetch := ran.fetch:
        event.key, event.cost, event.approximate = fetch.key, fetch.cost, fetch.approximate
        event.fetched_at, event.fetch_seconds = fetch.began, fetch.ended - fetch.began
        if fetch.entry:
            event.staleness, event.ttl_remaining = 0.0, fetch.entry.expires_at - fetch.ended
    event.right, event.error = ran.right, type(ran.error).__name__ if ran.failed else None
    return event
