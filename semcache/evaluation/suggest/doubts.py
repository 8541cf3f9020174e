"""Lists what a draft is least sure of, for a person to check."""

from collections import defaultdict
from typing import NamedTuple

from semcache.evaluation.blame.kinship import KINSHIPS
from semcache.evaluation.suggest.draft import Draft
from semcache.support.words import counted

_THIN = 5  # with fewer calm windows than this, a write was cleared on thin evidence
_FIRST = 2  # uncached tools that come early, since each may cost many hits


class Doubt(NamedTuple):
    """One thing to check about a tool's policy."""

    tool: str
    text: str


def find_doubts(draft: Draft) -> list[Doubt]:
    """Return the doubts, the costliest mistakes first.

    Those are writes that may be cached, then reads that may be uncached for no reason, and then
    writes that were cleared on little evidence.
    """
    tools = sorted(draft.tools.items(), key=lambda pair: -pair[1].calls)
    found = [
        Doubt(name, f"taken for a read: {tool.why}. To never cache it, pass `--write`.")
        for name, tool in tools
        if tool.kind == "read" and not tool.sure
    ]
    found += [Doubt(name, text) for name, texts in draft.warnings.items() for text in texts]
    spared = defaultdict(list)
    for reach in sorted(draft.reaches, key=lambda r: (-KINSHIPS[r.kinship].prior, r.calm)):
        thin = reach.calm < _THIN and reach.kinship != "other service"
        if "writes" in draft.tools[reach.write].given or reach.kinship == "same subject":
            continue  # a person's paths may reach it all the same, or it has its warning
        if reach.extent == "entity" and reach.kinship == "runs anything":
            text = f"taken to change only what {{{reach.field}}} names; a trigger may do more."
            found.append(Doubt(reach.write, text))
        elif reach.extent == "none" and (thin or KINSHIPS[reach.kinship].kin):
            spared[reach.write].append(reach)
    uncached = []
    for name, tool in sorted(tools, key=lambda pair: -pair[1].repeats):
        agreed = f"{counted(tool.repeats, 'repeat')} agreed"
        if tool.kind == "write" and not tool.sure:
            text = f"left a write: {tool.why}. If it only reads, pass `--read` ({agreed})."
            uncached.append(Doubt(name, text))
        elif "ttl" in tool.offers:
            text = f"not cached: {tool.why}. The config offers a `ttl` in a comment."
            uncached.append(Doubt(name, text))
    found += uncached[:_FIRST]
    for write, (first, *rest) in spared.items():
        held = counted(first.calm, "repeat")
        held = (
            f"{held} held, though they look related" if first.calm >= _THIN else f"only {held} held"
        )
        others = f" The same goes for {counted(len(rest), 'other read')}." if rest else ""
        found.append(Doubt(write, f"taken not to change {first.read}: {held}.{others}"))
    return found + uncached[_FIRST:]
