"""Weighs the evidence against each write tool that may change the results of one read tool."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from semcache.evaluation.blame import noisy_or
from semcache.evaluation.blame.calls import ToolUsage
from semcache.evaluation.blame.kinship import KINSHIPS, Kinship, kinship_of
from semcache.evaluation.blame.links import EntityLink, LinkFinder, WriteIndex
from semcache.evaluation.blame.windows import AGES, Flags, Windows

# A cause's chance to change a result, before any evidence. Kinship gives those of whole tools.
_SAME_ID_PRIOR = 0.9
_SAME_VALUE_PRIOR = 0.6
_TIME_PRIOR = 0.05


@dataclass(eq=False)
class Cause:
    """One way in which a write tool may change a result.

    With no `link`, it is any call of the tool. With a link and `sources`, it is a call that names
    the read's entity in one of those fields. With a link alone, it is a call whose entity is
    unknown.
    """

    present: Flags  # the windows that contain such a call
    prior: float
    link: EntityLink | None = None
    sources: tuple[str, ...] = ()
    is_obvious: bool = False  # blamed whenever the result changed, with no need of evidence
    # Set by `find_suspects`:
    chance: float = field(init=False)  # that it changes the result when it is present
    blamed: Flags = field(init=False)  # the windows whose change it is blamed for


class Suspect:
    """A write tool, with the causes by which it may change the results of one read tool."""

    def __init__(
        self, writer: WriteIndex, kinship: Kinship, links: list[EntityLink], windows: Windows
    ) -> None:
        self.writer = writer
        self.kinship = kinship
        self.links = links
        self.ran = windows.containing(writer.ran)
        # As from `cancel_order(order_id)` to `get_order(order_id)`, where the names say it all.
        self.obvious_link: EntityLink | None = None
        if kinship == "same subject":
            self.obvious_link = next((link for link in links if link.by_argument_id), None)

        prior = KINSHIPS[kinship].prior
        self.causes = [Cause(self.ran, prior / 2 if links else prior)]
        for link in links:
            link_prior = _SAME_ID_PRIOR if link.identity else _SAME_VALUE_PRIOR
            is_obvious = link is self.obvious_link
            if is_obvious:
                sources = tuple(link.sources)
                self.causes.append(Cause(link.same_entity, link_prior, link, sources, is_obvious))
            else:
                for source, present in zip(link.sources, link.equal, strict=True):
                    self.causes.append(Cause(present, link_prior, link, (source,)))
            self.causes.append(Cause(link.unknown, prior, link))

    def changes(self, link: EntityLink | None = None) -> int:
        """Count the changes that it is blamed for through this link, or with None, through none."""
        return sum(int(cause.blamed.sum()) for cause in self.causes if cause.link is link)


def find_suspects(
    read: ToolUsage,
    windows: Windows,
    writers: list[WriteIndex],
    *,
    common_words: set[str],
    unusable: Collection[str] = (),
    keys: Collection[str] = (),
) -> tuple[list[Suspect], Flags]:
    """Return a suspect for each write tool, and the changed windows that had no obvious cause.

    `common_words` are those that every tool's name begins with. `unusable` and `keys` are fields
    of the read: those that no path may name, and those that are known to name an entity.
    """
    finder = LinkFinder(read, windows, writers, unusable=unusable, keys=keys)
    suspects = []
    for writer in writers:
        links = list(finder.links(writer))
        same_id = any(link.by_argument_id for link in links)
        kinship = kinship_of(read, writer.usage, common_words, same_id)
        suspects.append(Suspect(writer, kinship, links, windows))
    causes = [cause for suspect in suspects for cause in suspect.causes]

    settled = np.zeros_like(windows.changed)
    for cause in causes:
        if cause.is_obvious:
            cause.blamed = cause.present & windows.changed
            cause.chance = float(cause.blamed.sum() / (cause.present.sum() + 1))
            settled |= cause.present

    plausible = _with_a_plausible_write(suspects, windows)
    # A read that fails with no related write before it is taken for an outage.
    disputed = windows.changed & ~settled & (plausible | ~windows.failed)
    uncertain = [cause for cause in causes if not cause.is_obvious]
    rivals = uncertain + _time_as_a_cause(windows, disputed, plausible, suspects)
    fitted = noisy_or.fit(
        present=[cause.present & ~settled for cause in rivals],
        priors=[cause.prior for cause in rivals],
        changed=disputed,
    )
    for cause, found in zip(rivals, fitted, strict=True):
        cause.chance, cause.blamed = found.chance, found.blamed
    return suspects, disputed


def with_any_write(suspects: list[Suspect], windows: Windows) -> Flags:
    """Return the windows in which some write ran."""
    found = np.zeros_like(windows.changed)
    for suspect in suspects:
        found |= suspect.ran
    return found


def _with_a_plausible_write(suspects: list[Suspect], windows: Windows) -> Flags:
    """Return the windows with a write that sounds related, or that may name the read's entity."""
    found = np.zeros_like(windows.changed)
    for suspect in suspects:
        if KINSHIPS[suspect.kinship].kin:
            found |= suspect.ran
        for link in suspect.links:
            found |= link.reached
    return found


def _time_as_a_cause(
    windows: Windows, changed: Flags, plausible: Flags, suspects: list[Suspect]
) -> list[Cause]:
    """Return causes that stand for a result changing by itself, if some change needs them."""
    causes = []
    if (changed & ~plausible).any():
        causes += [Cause(windows.age > seconds, _TIME_PRIOR) for seconds in AGES]
    if (changed & ~with_any_write(suspects, windows)).any():
        causes.append(Cause(np.ones_like(changed), _TIME_PRIOR))
    return causes
