"""The reason codes: every value that an event's `reason` or `not_stored` can have.

Codes are plain strings that quote no argument or result, so they are safe to log and to use as
labels of metrics. Whatever carries one is annotated with `Reason` or one of its groups, so that
mypy rejects an unknown code. Always write a code out in full, so that a search finds it.

A new code also needs a row in docs/reference/events.md and, unless its group comes with its own
words, an entry in `telemetry/explanations.py`. Tests check both.
"""

from typing import Literal

# Why the exact tier answered a read.
HitReason = Literal["same_arguments", "shared_flight", "stale_if_error"]

# Why the exact tier had no answer to a read.
MissReason = Literal[
    # There is no good entry.
    "not_found",
    "expired",
    "invalidated",
    "uncommitted",
    "unreadable",
    "code_changed",
    "step_changed",
    "probe_changed",
    "probe_failed",
    "limit_larger",
    "limit_uncuttable",
    # The tool was run on purpose.
    "refresh",
    "refresh_ahead",
    "audit",
    "step_in_shadow",
    "credentials_unchecked",
    # An identical call was in flight, and it raised.
    "shared_failure",
]

# Why a read could be neither served nor stored.
BypassReason = Literal[
    "write_in_progress",
    "arguments_unkeyable",
    "store_error",
    "disabled",
    "volatile",
    "in_transaction",
    "connection_state",
    # Adapters give these.
    "human_input",
    "uncovered_write",
    "unknown_caller",
    "continuation",
    "later_middleware",
]

# Why the semantic tier had no candidate to consider.
NoCandidateReason = Literal[
    "no_neighbour",
    "text_unsupported",
    "model_loading",
    "model_unavailable",
    "semantic_error",
    "semantic_busy",
]

# What the guard says about two texts. docs/reference/guard.md has an example of each.
GuardReason = Literal[
    "equivalent",
    "number_differs",
    "identifier_differs",
    "symbol_differs",
    "unit_differs",
    "negation_differs",
    "opposites",
    "name_differs",
    "time_differs",
    "roles_differ",
    "order_differs",
    "case_differs",
    "scope_differs",
    "form_differs",
    "words_differ",
    "no_rules",
]

# Why the semantic tier served or refused a candidate. The stage that decided supplies the words.
CandidateReason = Literal[
    # It was accepted by its wording, by search mode or by the judge.
    "similar",
    "relevant",
    "judged",
    # It was refused, in any mode.
    GuardReason,
    "below_threshold",
    "reported_wrong",
    "empty_result",
    "verifier_refused",
    "verifier_failed",
    # Search mode refused it.
    "look_alike",
    "less_relevant",
    "retry",
    "no_items",
    "items_pending",
    # The judge refused it.
    "judge_learning",
    "judge_refused",
    "judge_stopped",
    "judge_doubts",
    "common_result",
]

# Why a write with an idempotency key, or `Cache.resolve`, raised `IdempotencyError`.
IdempotencyReason = Literal[
    "idempotency_in_progress",
    "idempotency_conflict",
    "idempotency_unknown",
    "idempotency_result_lost",
    "idempotency_bad_key",
    "idempotency_not_found",
]

# What became of a write.
WriteReason = Literal["write", "no_policy", "idempotent_repeat", IdempotencyReason]

# Why a fetched result was not kept. Some codes of the other groups also appear as `not_stored`.
NotStoredReason = Literal[
    "error",
    "error_result",
    "unfinished",
    "cache_if",
    "result_unstorable",
    "no_lifetime",
    "raced_write",
    "session_ended",
    "too_many_resources",
    # A step of a workflow ruled it out.
    "nested_write",
    "nested_uncacheable",
    "nested_narrower_scope",
    "nested_other_identity",
]

# A change in a tool's state, which is reported with its own words and without a call.
# "judge_stopped" and "model_unavailable" are also given as notices.
NoticeReason = Literal["judge_serving", "judge_tightened", "judge_unusable"]

# Only `semcache explain` gives these, with its own words: the two texts are equal, or search mode
# can't decide without the first one's result.
ExplainReason = Literal["exact", "result_needed"]

Reason = Literal[
    HitReason,
    MissReason,
    BypassReason,
    NoCandidateReason,
    CandidateReason,
    WriteReason,
    NotStoredReason,
    NoticeReason,
    ExplainReason,
]
