"""Puts an event's reason into plain words, for `Cache(explain=True)`."""

import json

from semcache.events import Event
from semcache.reasons import Reason
from semcache.semantic.query import Search

# The words for each code, except those about a semantic candidate, which its stage supplies.
WORDS: dict[Reason, str] = {
    "same_arguments": "same arguments",
    "shared_flight": "shared the result of an identical call in flight",
    "not_found": "not seen before",
    "expired": "its entry had expired",
    "invalidated": "its entry was invalidated",
    "uncommitted": "this session or the entry's has written its resources, and may roll back",
    "unreadable": "its entry could not be decoded",
    "code_changed": "its entry came from other code, settings or context",
    "probe_changed": "its probe gave another version",
    "probe_failed": "its probe raised, or gave no version",
    "step_changed": "the version, paths or code of one of its steps have changed",
    "step_in_shadow": "one of its steps is in shadow mode",
    "stale_if_error": "the tool raised, so an expired entry was served",
    "shared_failure": "shared the error of an identical call in flight",
    "disabled": "it, or a tool that it is built on, is switched off",
    "volatile": "its SQL gives another result each time",
    "unknown_caller": "the request has no verified token, so its caller is unknown",
    "continuation": "the call answers a question from the server, or asks for a task",
    "later_middleware": "a hit would skip middleware that comes after the cache",
    "connection_state": "its connection has a setting, and the call has no session",
    "credentials_unchecked": "the server has not lately accepted this caller's credentials",
    "semantic_busy": "other calls were waiting for semantic matching, and the tool was quicker",
    "in_transaction": "it ran inside a transaction",
    "too_many_resources": "it depends on more than 10,000 resources",
    "limit_larger": "its entry was fetched with a smaller limit",
    "limit_uncuttable": "its entry was fetched with a larger limit, and can't be cut down safely",
    "refresh": "asked to refresh",
    "refresh_ahead": "refreshed ahead of expiry",
    "write_in_progress": "a write to its resources is in progress",
    "arguments_unkeyable": "its arguments can't be keyed",
    "human_input": "it may have used a person's approval or answer",
    "uncovered_write": "the agent has a declared write that doesn't go through the cache",
    "store_error": "the store failed",
    "semantic_error": "the semantic tier failed",
    "no_neighbour": "no similar call has a valid entry",
    "text_unsupported": "the model can't represent this text",
    "audit": "a would-be hit, sent to the tool as an audit",
    "model_loading": "the model is still loading",
    "model_unavailable": "the model could not be loaded",
    "write": "a write always runs",
    "no_policy": "it has no policy, so it counts as a write",
    "idempotent_repeat": "repeated an idempotency key, so the first result was returned",
    "idempotency_in_progress": "an attempt with its idempotency key is still running",
    "idempotency_conflict": "its idempotency key was used for another caller or other arguments",
    "idempotency_unknown": "an earlier attempt with its idempotency key may have taken effect",
    "idempotency_result_lost": "it has already run, but its result was not kept",
    "idempotency_bad_key": "its idempotency key or its arguments can't be keyed",
    "idempotency_not_found": "no attempt has this idempotency key",
    "error": "the tool raised",
    "error_result": "the result is an error",
    "unfinished": "the result says that its job is still running",
    "cache_if": "cache_if refused the result",
    "result_unstorable": "the result can't be stored faithfully",
    "no_lifetime": "its lifetime had run out",
    "raced_write": "a write or a newer fetch overtook it",
    "session_ended": "its session had ended",
    "nested_write": "it ran a write",
    "nested_uncacheable": "it ran an uncacheable call",
    "nested_narrower_scope": "it used a result of a narrower scope",
    "nested_other_identity": "it used a result of another caller or cache",
}


def _words(code: Reason) -> str:
    return WORDS.get(code) or code.replace("_", " ")


def explain(event: Event, search: Search | None) -> str:
    """Return a sentence such as "its entry had expired; not stored: the result is an error".

    It may quote the call's arguments, which is why explanations are opt-in.
    """
    near = f"similar at {event.similarity or 0.0:.2f}"
    if event.tier == "semantic":
        text = f"{near}, and {search.detail}" if search and search.detail else near
    elif event.reason == "invalidated":
        text = f"invalidated by a write to {event.resource}"
        text += f" ({event.written_by})" if event.written_by else ""
    elif search is None or search.source is None or event.reason in WORDS:
        text = _words(event.reason)
    elif event.reason == "below_threshold":
        text = f"nearest at {event.similarity or 0.0:.2f}, below the threshold"
    else:
        text = f"{near}, refused: {search.detail or _words(event.reason)}"
    if search and search.matched:
        quoted = ", ".join(json.dumps(each, ensure_ascii=False) for each in search.matched)
        text += f"; {'matched' if search.found else 'nearest was'} {quoted}"
    if event.approximate and event.tier != "semantic":
        text += "; built from a semantic hit"
    if event.right is not None:
        text += f"; serving it would have been {'right' if event.right else 'wrong'}"
    if event.not_stored:
        text += f"; not stored: {_words(event.not_stored)}"
    return text
