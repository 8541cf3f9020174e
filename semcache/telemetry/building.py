"""Builds the event of a read from its outcome."""

from time import perf_counter

from semcache.calls.call import Call
from semcache.calls.outcomes import Hit, Ran
from semcache.events import Event


def event_of(call: Call, outcome: Hit | Ran) -> Event:
    """Return the event of a read that has just ended."""
    event = _hit(call, outcome) if isinstance(outcome, Hit) else _ran(call, outcome)
    if (miss := outcome.miss) and (search := miss.search):
        event.similarity, event.source = search.similarity, search.source
        if event.reason == "not_found":  # any other reason, such as "expired", says more
            event.reason = search.reason
    event.duration = perf_counter() - call.began
    event.overhead = event.duration - call.waited
    return event


def _hit(call: Call, hit: Hit) -> Event:
    tool, entry = call.tool, hit.entry
    event = Event(
        tool=tool.name,
        outcome="hit",
        reason=hit.reason,
        version=tool.policy.version,
        key=hit.key,
        tier=hit.tier,
        fetched_at=entry.fetched_at,
        fetch_seconds=entry.fetch_seconds,
        ttl_remaining=entry.expires_at - hit.now,
        staleness=hit.staleness,
        cost=entry.cost,
        approximate=entry.approximate or hit.tier == "semantic",
    )
    if hit.in_place_of is not None:  # the tool ran, so nothing was saved
        event.error = type(hit.in_place_of).__name__
        event.fetch_seconds = event.cost = 0.0
    return event


def _ran(call: Call, ran: Ran) -> Event:
    if ran.shadowing:
        event = _hit(call, ran.shadowing)
        event.outcome = "shadow"
    else:
        miss, tool = ran.miss, call.tool
        event = Event(
            tool=tool.name,
            outcome="bypass" if miss.bypass else "miss",
            reason=miss.reason,
            version=tool.policy.version,
            key=miss.key or None,
            not_stored=None if miss.bypass else ran.not_stored,
        )
    if fetch := ran.fetch:
        event.key = fetch.key
        event.cost = fetch.cost
        event.approximate = fetch.approximate
        event.fetched_at = fetch.began
        event.fetch_seconds = fetch.ended - fetch.began
        if fetch.entry:
            event.staleness = 0.0
            event.ttl_remaining = fetch.entry.expires_at - fetch.ended
    event.right = ran.right
    event.error = type(ran.error).__name__ if ran.failed else None
    return event
