"""Writing the `shadow_pairs` file, which `semcache calibrate` reads.

In shadow mode the tool always runs, so the cache can see whether a candidate's result would have
been right. Each line of the file has the two texts, and whether their results were the same.
"""

import json
import os
from typing import Any

from semcache.driver import Driver
from semcache.semantic.comparators import NotComparable, is_empty
from semcache.semantic.lookup import Lookup
from semcache.semantic.matcher import reaches
from semcache.semantic.query import Query


async def record_pair(
    io: Driver, path: str, query: Query, source: str | None, lookup: Lookup, result: Any
) -> None:
    """Append the query and the candidate at `source` to the file.

    A near miss is recorded as well as a would-be hit, since a threshold is chosen from both.
    """
    settings = query.settings
    least = min(settings.candidate_threshold, settings.threshold)
    for neighbour, similarity in lookup.nearby.candidates:
        if neighbour.key != source or not reaches(similarity, least):
            continue
        differing = [(a, b) for a, b in zip(query.texts, neighbour.texts, strict=True) if a != b]
        # With two fields changed, the outcome can't be put down to either.
        if (
            len(differing) == 1
            and (found := await lookup.load_entry(neighbour.key))
            and not found.unfit
        ):
            await io.offload(_append, path, query, differing[0], found.content, result)


def _append(path: str, query: Query, texts: tuple[str, str], cached: Any, fresh: Any) -> None:
    try:
        same = query.settings.same(cached, fresh, texts[0])
    except NotComparable:  # shadow mode has said so
        return
    if same and is_empty(fresh):
        return
    row = {"a": texts[0], "b": texts[1], "same": same, "tool": query.tool}
    # One write to a file opened for appending, so that workers' lines don't interleave.
    with open(os.path.expanduser(path), "ab", buffering=0, opener=_private) as file:
        file.write(f"{json.dumps(row, ensure_ascii=False)}\n".encode())


def _private(path: str, flags: int) -> int:
    """Open a file so that only its owner can read it, as it holds callers' texts."""
    return os.open(path, flags, 0o600)
