"""Decides how far each write reaches into a read: all of its entries, one entity's, or none."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from semcache.evaluation.blame.calls import ToolUsage
from semcache.evaluation.blame.kinship import KINSHIPS, Kinship
from semcache.evaluation.blame.links import EntityLink, WriteIndex
from semcache.evaluation.blame.suspects import Suspect, find_suspects
from semcache.evaluation.blame.windows import Flags, Windows

# Calm windows with a write to the read's own entity that clear a tool, if another tool was seen to
# change such entities.
_CALM_FOR_A_CHANGING_ENTITY = 50
# Calm windows with writes to other entities that narrow a write to one, named by its id or not.
_CALM_APART_BY_ID = 5
_CALM_APART_BY_VALUE = 15


@dataclass
class WriteReach:
    """What one write tool does to one read tool."""

    write: str
    read: str
    extent: Literal["all", "entity", "none"]
    kinship: Kinship
    calm: int  # windows in which the write ran and the result held
    changes: int  # that it is blamed for
    field: str | None = None  # the read's placeholder for the entity
    sources: tuple[str, ...] = ()  # the write's; set too if only too few windows kept it at "all"
    calm_apart: int = 0  # calm windows in which it wrote only other entities


def reaches(
    read: ToolUsage,
    windows: Windows,
    writers: list[WriteIndex],
    unusable: set[str],
    common_words: set[str],
) -> tuple[list[WriteReach], Flags]:
    """Return each write's reach, and the windows in which those would have invalidated the read.

    No path may name an `unusable` argument. Every tool's name begins with the `common_words`.
    """
    suspects, disputed = find_suspects(
        read, windows, writers, common_words=common_words, unusable=unusable
    )
    strangers = [suspect for suspect in suspects if not KINSHIPS[suspect.kinship].kin]
    if any(suspect.changes() for suspect in strangers):
        for suspect in strangers:  # names have misled once, so they clear nobody
            suspect.kinship = "related"
    changing_fields = {
        link.field for suspect in suspects for link in suspect.links if suspect.changes(link)
    }
    found, ended = [], np.zeros_like(windows.changed)
    for suspect in suspects:
        calm = windows.calm & windows.containing(suspect.writer.succeeded)
        reach = WriteReach(
            write=suspect.writer.usage.tool,
            read=read.tool,
            extent="all",
            kinship=suspect.kinship,
            calm=int(calm.sum()),
            changes=max(map(suspect.changes, [None, *suspect.links])),
        )
        found.append(reach)
        if not reach.changes and _is_cleared(suspect, windows, calm, changing_fields):
            reach.extent = "none"
            continue
        link = _link_that_explains_all(suspect, disputed)
        if link:
            apart = calm & ~link.same_entity
            reach.field, reach.sources = link.field, tuple(link.sources)
            reach.calm_apart = int(apart.sum())
            if _spares_other_entities(suspect, link, windows, apart):
                reach.extent = "entity"
        ended |= link.reached if link and reach.extent == "entity" else suspect.ran
    return found, ended


def _is_cleared(suspect: Suspect, windows: Windows, calm: Flags, changing_fields: set[str]) -> bool:
    """Return True if enough calm windows show that a write leaves the read alone.

    `changing_fields` are the read's fields whose entities some write was seen to change.
    """
    closeness = KINSHIPS[suspect.kinship]
    ever_changed = (windows.changed & ~windows.failed).any()
    needed = closeness.changing if ever_changed else closeness.steady

    # Writes to other entities say nothing of a write to the read's own.
    def was_tried(link: EntityLink) -> bool:
        least = needed if suspect.obvious_link else needed / 2
        if link.field in changing_fields - {"@user"}:
            least = _CALM_FOR_A_CHANGING_ENTITY
        return bool((calm & link.same_entity).sum() >= least)

    return _are_enough(windows, calm, suspect.writer, needed) and all(
        was_tried(link) for link in suspect.links if link.identity
    )


def _link_that_explains_all(suspect: Suspect, changed: Flags) -> EntityLink | None:
    """Return the write's best link, if a path with it would catch every change blamed on it."""

    def rank(link: EntityLink) -> tuple[int, ...]:
        return (
            link is suspect.obvious_link,
            suspect.changes(link),
            link.identity,
            not link.field.startswith("@"),
            int(link.reached.sum()),
        )

    candidates = [link for link in suspect.links if suspect.changes(link) or link.identity]
    best = max(candidates, key=rank, default=None)
    if best is None or not best.one_spelling:
        return None
    blamed_in = [link.reached for link in candidates if suspect.changes(link)]
    if suspect.changes():
        blamed_in.append(suspect.ran)
    misses_a_change = any((changed & present & ~best.reached).any() for present in blamed_in)
    return None if misses_a_change else best


def _spares_other_entities(
    suspect: Suspect, link: EntityLink, windows: Windows, apart: Flags
) -> bool:
    """Return True if the names, or the calm windows `apart`, show that it writes one entity."""
    by_id = link.identity and suspect.kinship != "runs anything"
    needed = _CALM_APART_BY_ID if by_id else _CALM_APART_BY_VALUE
    return link is suspect.obvious_link or _are_enough(windows, apart, suspect.writer, needed)


def _are_enough(windows: Windows, calm: Flags, writer: WriteIndex, needed: float) -> bool:
    """Return True if there are `needed` calm windows, with a third as many writes in them."""
    if calm.sum() < needed:
        return False
    # One write seen from many windows is still one trial, so several writes must lie in them.
    start, end = np.sort(windows.start[calm]), np.sort(windows.end[calm])
    inside = np.searchsorted(start, writer.succeeded) > np.searchsorted(end, writer.succeeded)
    return bool(inside.sum() >= needed / 3)
