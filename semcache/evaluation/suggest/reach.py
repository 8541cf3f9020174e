"""Which writes reach a read, and whether they reach only one of its entities."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import numpy as np

from semcache.evaluation.blame.calls import Usage
from semcache.evaluation.blame.kinship import KINSHIPS, Kinship, kinship_of
from semcache.evaluation.blame.links import Link, Linker, Writer
from semcache.evaluation.blame.noisy_or import blame
from semcache.evaluation.blame.spans import Flags, Spans
from semcache.evaluation.suggest.lifetimes import LADDER

_TIME_PRIOR = 0.05
_MOVING = 50  # calm writes to an entity that clear a tool, if another was seen to change such
_APART = {True: 5, False: 15}  # calm spans that narrow a write to one entity: by its id, or not


@dataclass
class Reach:
    """What one write tool does to one read tool."""

    write: str
    read: str
    extent: Literal["all", "entity", "none"]
    kinship: Kinship
    calm: int  # spans in which the write ran and the result held
    changes: int  # that it is blamed for
    field: str | None = None  # the read's placeholder for the entity
    sources: tuple[str, ...] = ()  # the write's; set too if only too few spans kept it at "all"
    calm_apart: int = 0  # calm spans in which it wrote only other entities


@dataclass
class _Suspect:
    writer: Writer
    kinship: Kinship
    ran: Flags
    links: list[Link]
    changes: int = 0  # whichever entity it wrote
    changes_by_link: list[int] = field(default_factory=list)

    @property
    def own_link(self) -> Link | None:
        """That of `cancel_order(order_id)` to `get_order(order_id)`, which needs no evidence."""
        owned = (link for link in self.links if link.identity and link.field[0] != "@")
        return next(owned, None) if self.kinship == "same subject" else None


def reaches(
    read: Usage, spans: Spans, writers: list[Writer], unusable: set[str], shared: set[str]
) -> tuple[list[Reach], Flags]:
    """Also returns the spans that these writes would have ended.

    No path may name an `unusable` argument. `shared` are words that every tool's name begins with.
    """
    linker, suspects = Linker(read, spans, unusable, writers), []
    for writer in writers:
        links = list(linker.links(writer))
        same_id = any(link.identity and link.field[0] != "@" for link in links)
        kinship = kinship_of(read, writer.usage, shared, same_id)
        suspects.append(_Suspect(writer, kinship, spans.holding(writer.ran), links))
    unsettled = _blame(spans, suspects)
    strangers = [suspect for suspect in suspects if not KINSHIPS[suspect.kinship].kin]
    if any(suspect.changes for suspect in strangers):
        for suspect in strangers:  # names have misled once, so they clear nobody
            suspect.kinship = "related"
    moving = {
        link.field
        for suspect in suspects
        for link, changes in zip(suspect.links, suspect.changes_by_link, strict=True)
        if changes
    }
    found, ended = [], np.zeros_like(spans.changed)
    for suspect in suspects:
        reach, reached = _decide(read, spans, suspect, unsettled, moving)
        found.append(reach)
        ended |= reached
    return found, ended


def _blame(spans: Spans, suspects: list[_Suspect]) -> Flags:
    """Counts each suspect's changes. Returns the changes that had no obvious cause."""
    causes, priors = [], []
    obvious, plausible, any_ran = (np.zeros_like(spans.changed) for _ in range(3))
    for suspect in suspects:
        prior = KINSHIPS[suspect.kinship].prior
        causes.append(suspect.ran)
        priors.append(prior / 2 if suspect.links else prior)
        for link in suspect.links:
            causes += [*link.equal, link.unknown]
            priors += [0.9 if link.identity else 0.6] * len(link.equal) + [prior]
            plausible |= link.reached
        any_ran |= suspect.ran
        plausible |= suspect.ran & KINSHIPS[suspect.kinship].kin
        if suspect.own_link:
            obvious |= np.any(suspect.own_link.equal, axis=0)
    changed = spans.changed & ~obvious & (plausible | ~spans.failed)
    if (changed & ~plausible).any():
        causes += [spans.age > step for step in LADDER]
    if (changed & ~any_ran).any():
        causes.append(np.ones_like(changed))  # it changes by itself
    priors += [_TIME_PRIOR] * (len(causes) - len(priors))
    blamed = iter(blame([cause & ~obvious for cause in causes], priors, changed))
    for suspect in suspects:
        suspect.changes = next(blamed)
        for link in suspect.links:
            count = sum(islice(blamed, len(link.equal) + 1))
            if link is suspect.own_link:
                count += int((spans.changed & np.any(link.equal, axis=0)).sum())
            suspect.changes_by_link.append(count)
    return changed


def _decide(
    read: Usage, spans: Spans, suspect: _Suspect, changed: Flags, moving: set[str]
) -> tuple[Reach, Flags]:
    """`moving` are the fields whose entities some write has changed."""
    writer, kinship, own = suspect.writer, suspect.kinship, suspect.own_link
    calm = spans.calm & spans.holding(writer.succeeded)
    changes = max([suspect.changes, *suspect.changes_by_link])
    reach = Reach(writer.usage.tool, read.tool, "all", kinship, int(calm.sum()), changes)
    steady = not (spans.changed & ~spans.failed).any()
    needed = KINSHIPS[kinship].steady if steady else KINSHIPS[kinship].changing

    # Writes to other entities say nothing of a write to the read's own.
    def tried(link: Link) -> bool:
        least = _MOVING if link.field in moving - {"@user"} else needed if own else needed / 2
        return bool((calm & np.any(link.equal, axis=0)).sum() >= least)

    direct = (link for link in suspect.links if link.identity)
    if not changes and _enough(spans, calm, writer, needed) and all(map(tried, direct)):
        reach.extent = "none"
        return reach, np.zeros_like(calm)

    def rank(pair: tuple[int, Link]) -> tuple[int, ...]:
        count, link = pair
        return link is own, count, link.identity, link.field[0] != "@", int(link.reached.sum())

    counts = list(zip(suspect.changes_by_link, suspect.links, strict=True))
    counts = [(count, link) for count, link in counts if count or link.identity]
    if not counts:
        return reach, suspect.ran
    link = max(counts, key=rank)[1]
    if not link.one_spelling:
        return reach, suspect.ran
    blamed_for = [other.reached for count, other in counts if count]
    blamed_for += [suspect.ran] * bool(suspect.changes)
    if any((changed & held & ~link.reached).any() for held in blamed_for):
        return reach, suspect.ran
    apart = calm & ~np.any(link.equal, axis=0)
    reach.field, reach.sources, reach.calm_apart = link.field, tuple(link.sources), int(apart.sum())
    by_id = link.identity and kinship != "runs anything"
    if link is own or _enough(spans, apart, writer, _APART[by_id]):
        reach.extent = "entity"
        return reach, link.reached
    return reach, suspect.ran


def _enough(spans: Spans, calm: Flags, writer: Writer, needed: float) -> bool:
    if calm.sum() < needed:
        return False
    # One write seen from many spans is still one trial, so several writes must lie in them.
    start, end = np.sort(spans.start[calm]), np.sort(spans.end[calm])
    inside = np.searchsorted(start, writer.succeeded) > np.searchsorted(end, writer.succeeded)
    return bool(inside.sum() >= needed / 3)
