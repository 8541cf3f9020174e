"""An event's reason in plain words."""

from semcache.events import Event

WORDS = {
    "same_arguments": "same arguments",
    "shared_flight": "shared the result of an identical call in flight",
    "not_found": "not seen before",
    "expired": "its entry had expired",
    "invalidated": "its entry was invalidated",
    "unreadable": "its entry could not be decoded",
    "refresh": "asked to refresh",
    "refresh_ahead": "refreshed ahead of expiry",
    "write_in_progress": "a write to its resources is in progress",
    "arguments_unkeyable": "its arguments can't be keyed",
    "store_error": "the store failed",
    "semantic_error": "the semantic tier failed",
    "no_neighbour": "nothing similar has been seen",
    "text_unsupported": "the model can't represent this text",
    "audit": "a would-be hit, sent to the tool as an audit",
    "model_loading": "the model is still loading",
    "model_unavailable": "the model could not be loaded",
    "write": "a write always runs",
    "no_policy": "it has no policy, so it counts as a write",
    "idempotent_repeat": "repeated an idempotency key, so the first result was returned",
    "error": "the tool raised",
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


def _words(code: str) -> str:
    return WORDS.get(code) or code.replace("_", " ")


def explain(event: Event, detail: str | None, invalidated_by: str | None) -> str:
    """May quote the call's arguments, which is why it is opt-in."""
    if event.tier == "semantic":
        text = f"similar at {event.similarity:.2f}"
    elif event.reason == "invalidated":
        text = f"invalidated by a write to {invalidated_by}"
    elif event.similarity is None or event.reason in WORDS:
        text = _words(event.reason)
    elif event.reason == "below_threshold":
        text = f"nearest at {event.similarity:.2f}, below the threshold"
    else:
        text = f"similar at {event.similarity:.2f}, refused: {detail or _words(event.reason)}"
    if event.approximate and event.tier != "semantic":
        text += "; built from a semantic hit"
    if event.right is not None:
        text += f"; serving it would have been {'right' if event.right else 'wrong'}"
    if event.not_stored:
        text += f"; not stored: {_words(event.not_stored)}"
    return text
