"""Puts a suggestion into sentences, for the terminal and the report alike."""

from collections import Counter
from typing import Any

from semcache.evaluation.suggest.results import Score, Suggestion
from semcache.support.words import counted

_FEW = 30  # hits, below which a test says little
_NOUNS = {
    "read": "read",
    "write": "write",
    "both": "read-or-write tool",
    "uncached": "uncached read",
}


def overview(suggestion: Suggestion) -> str:
    """Say how many calls and tools there were, and of which kinds."""
    tools = suggestion.draft.tools.values()
    kinds: Counter[str] = Counter(tool.kind for tool in tools)
    found = ", ".join(counted(kinds[kind], noun) for kind, noun in _NOUNS.items() if kinds[kind])
    calls = counted(sum(tool.calls for tool in tools), "call")
    return f"{calls} to {counted(len(tools), 'tool')}: {found}."


def outcome(score: Score) -> str:
    """Give a score as a phrase, such as "9 hits in 20 reads, 0 stale"."""
    hits = f"{counted(score.hits, 'hit')} in {counted(score.reads, 'read')}, {score.stale:,} stale"
    return f"{hits}, {score.unchecked:,} not checkable" if score.unchecked else hits


def verdict(suggestion: Suggestion) -> str:
    """Say how a draft fared on the calls that it was not fitted on."""
    trial = suggestion.trial
    return (
        f"A draft fitted on the first {counted(trial.fitted_calls, 'call')} and replayed on the "
        f"other {trial.tested_calls:,} gave {outcome(trial.total)}."
    )


def findings(suggestion: Suggestion) -> list[str]:
    """List what else the user should know, and the settings that are worth a try."""
    trial, lines = suggestion.trial, []
    if trial.before:
        lines.append(f"The policy that you started from gave {outcome(trial.before)}.")
    if stale := [f"{name} ({s.stale:,})" for name, s in trial.tools.items() if s.stale]:
        lines.append(f"Stale: {', '.join(stale)}.")
    lines.append("The suggested policy is fitted on all the calls.")
    if trial.total.hits < _FEW:
        lines.append("So few hits say little about stale answers. Record more calls if you can.")
    if not suggestion.has_users:
        lines.append(
            "The trace names no user, and a cached read needs one: use `cache.session()`, or in a "
            "one-user program set `tenant` and `user` in the config."
        )
    for name, tool in suggestion.draft.tools.items():
        shared, own = trial.tenant_scope.get(name), trial.tools.get(name)
        if "scope" in tool.offers and shared and own:
            lines.append(
                f'{name}: users got equal results. If they may share them, `scope = "tenant"` '
                f"gives {counted(shared.hits, 'hit')} ({shared.stale:,} stale) "
                f"in place of {own.hits:,} ({own.stale:,} stale)."
            )
        if (offer := tool.offers.get("reads")) and offer.value == []:
            lines.append(f"{name}: consider `reads = []` {offer.why}.")
        if "semantic" in tool.offers:
            lines.append(_semantic_advice(name, tool.offers["semantic"].value))
        if limit := tool.offers.get("limit"):
            lines.append(
                f'{name}: if {limit.value} only cuts its list, set `limit = "{limit.value}"`.'
            )
    return lines


def _semantic_advice(tool: str, settings: dict[str, Any]) -> str:
    if settings.get("search"):
        return f"{tool}: its results look like ranked lists, worth a try with `search = true`."
    fields = ", ".join(settings["fields"])
    return f"{tool}: {fields} holds free text, worth a try in semantic shadow mode."
