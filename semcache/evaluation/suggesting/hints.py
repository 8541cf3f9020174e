"""Smaller findings in a tool's calls: trace ids, errors returned as values, prose and files."""

import re
from collections import Counter
from statistics import median

from semcache.evaluation.suggesting import names
from semcache.evaluation.suggesting.calls import ERRORS, Usage
from semcache.evaluation.suggesting.spans import positions, spans_of

_TRACING = {"trace", "span", "correlation", "request", "req", "call", "invocation", "run"}
_TRACING_ALONE = {"traceparent", "tracestate", "nonce", "traceid", "requestid", "spanid"}
_CODE = re.compile(r"[{}=<>*|\\]|^\S*/|://")
_AGREEING = 0.8


def trace_ids(usage: Usage) -> dict[str, int]:
    """Arguments that only label a call, each with the repeats that agree once it is ignored."""
    found = [name for name in usage.arguments if _labels_the_call(usage, name)]
    if not found:
        return {}
    whole, without = (spans_of(usage, left_out, positions(())) for left_out in ((), found))
    gained = int(without.calm.sum() - whole.calm.sum())
    added = len(without.calm) - len(whole.calm)
    return dict.fromkeys(found, gained) if gained >= max(3, _AGREEING * added) else {}


def _labels_the_call(usage: Usage, argument: str) -> bool:
    found = names.words(argument)
    named = len(found) >= 2 and found[-1] in ("id", "uuid") and found[-2] in _TRACING
    if not named and not _TRACING_ALONE & set(found[-1:]):
        return False
    # In `get_run(run_id)` it is the very thing that is asked for.
    asked_for = set(names.nouns(found)) & set(map(names.singular, names.words(usage.tool)))
    only_argument = len(usage.arguments) == 1 and not {"trace", "span", "correlation"} & set(found)
    return not asked_for and not only_argument


def error_pattern(usage: Usage) -> tuple[str, int] | None:
    """A pattern for `not_matches`, and the results that it keeps out."""
    seen = Counter(call.result.error for call in usage.calls if call.result.error)
    patterns = [pattern.pattern for pattern in ERRORS if pattern in seen]
    return ("|".join(patterns), seen.total()) if seen else None


def prose_fields(usage: Usage) -> list[str]:
    """Arguments that hold wording which varies, and no query language."""
    found = []
    for name, values in usage.arguments.items():
        texts = {value for value in values if isinstance(value, str)}
        if len(texts) >= 5 and median(map(_length, texts)) >= 3:
            prose = sum(not _CODE.search(t) and any(map(str.isalpha, t)) for t in texts)
            if prose >= _AGREEING * len(texts):
                found.append(name)
    return found


def _length(text: str) -> float:
    """In words. Chinese and Japanese have about two characters to a word, and no spaces."""
    return len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) / 2


def file_arguments(usage: Usage) -> list[str]:
    return [
        name
        for name, values in usage.arguments.items()
        if names.is_path(name)
        and all(isinstance(value, str) and re.match(r"/|[A-Za-z]:\\", value) for value in values)
    ]
