"""Decides whether a replayed hit was right, by what the tool said in the recording."""

import re
from collections import Counter
from typing import Any

from semcache.evaluation.traces.records import Record
from semcache.keys import nested
from semcache.policy import Policy
from semcache.semantic.comparators import NotComparable, SameResult
from semcache.semantic.items import items_of
from semcache.values.ranked import from_json
from semcache.values.results import may_still_commit, why_no_answer
from semcache.values.results.reading import Fields, http_statuses, opened

_TRY_LATER = re.compile(r"rate.?limit|too many requests|try (?:again|later)|unavailable", re.I)
_SCORES = ("score", "_score", "max_score", "relevance_score", "similarity", "distance", "rank")
_TIMINGS = ("took", "took_ms", "elapsed", "elapsed_ms", "latency_ms", "response_time", "time_ms")
_BUT_FOR_SCORES = SameResult(ignore=_SCORES + _TIMINGS, overlap=1.0)


def same(policy: Policy, served: Any, recorded: Record) -> bool:
    """Return True if a served result agrees with the recorded one, by the tool's comparator.

    Raises `NotComparable` if the comparator can't apply to these results.
    """
    if served == recorded.result or repr(served) == repr(recorded.result):  # NaN isn't NaN
        return True
    if policy.semantic is None:
        return False
    query = str(nested.get(recorded.args, policy.semantic.fields[0]))
    return policy.semantic.same(served, recorded.result, query)


def held(policy: Policy, earlier: Record, later: Record) -> bool:
    """Return True if two identical reads had the same result."""
    try:
        return same(policy, earlier.result, later)
    except NotComparable:
        return False


def differ_only_in_scores_or_order(served: Any, recorded: Any) -> bool:
    """Return True if two results list the same items, but for their scores, timings or order."""
    # JSON text is compared whole, since what changed may lie outside its list.
    is_formatted = isinstance(served, str) and from_json(served) is None
    if is_formatted and len(items := items_of(served)) > 1:
        return Counter(items) == Counter(items_of(recorded))
    try:
        return _BUT_FOR_SCORES(served, recorded)
    except NotComparable:
        return False


def is_failure(policy: Policy, call: Record) -> bool:
    """Return True if the tool raised, or gave a reply that its policy would not store."""
    if call.error:
        return True
    if policy.cache_if is None:
        return why_no_answer(call.result, call.tool) is not None
    try:
        return not policy.cache_if(call.result)
    except Exception:
        return True


def says_nothing_of_the_data(policy: Policy, failure: Record) -> bool:
    """Return True if a failure was the service's own, such as a rate limit.

    A hit is then neither right nor wrong. "Not found", though, may mean that it was stale.
    """
    if failure.error:
        return False
    reply = opened(failure.result)
    if statuses := isinstance(reply, Fields) and http_statuses(reply):
        return any(status >= 500 or status in (408, 429) for status in statuses)
    passing = may_still_commit(failure.result) or _TRY_LATER.search(str(failure.result)[:500])
    return bool(passing or policy.cache_if)
