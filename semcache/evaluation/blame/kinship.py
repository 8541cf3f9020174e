"""Rates how related a write and a read sound, which sets how much evidence can clear the write."""

import math
from typing import Literal, NamedTuple

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage

Kinship = Literal[
    "runs anything", "same subject", "related", "shared fields", "unrelated", "other service"
]


class Closeness(NamedTuple):
    """What one degree of kinship means for the evidence."""

    kin: bool  # the names alone make the write a plausible cause of a change
    prior: float  # the write's chance to be the cause of a change, before any evidence
    # The calm windows that it takes to show that the write leaves the read alone:
    steady: float  # if the read's result never changed
    changing: float  # if it did


KINSHIPS: dict[Kinship, Closeness] = {
    "runs anything": Closeness(kin=True, prior=0.8, steady=math.inf, changing=math.inf),
    "same subject": Closeness(kin=True, prior=0.8, steady=10, changing=math.inf),
    "related": Closeness(kin=True, prior=0.4, steady=5, changing=10),
    "shared fields": Closeness(kin=False, prior=0.2, steady=2, changing=5),
    "unrelated": Closeness(kin=False, prior=0.1, steady=1, changing=3),
    "other service": Closeness(kin=False, prior=0.05, steady=0, changing=1),
}


def kinship_of(
    read: ToolUsage, write: ToolUsage, common_words: set[str], same_id: bool = False
) -> Kinship:
    """Return how related two tools are, by their names, arguments and results.

    `cancel_order` and `get_order` have the "same subject". `common_words` are those that every
    tool's name begins with, which say nothing. `same_id` says that both tools name one entity by
    its id.
    """
    if read.tool == write.tool or write.runs_anything or names.switches_context(write.tool):
        return "runs anything"  # what one command spared, the next may change
    ours, theirs = names.parse(read.tool), names.parse(write.tool)
    objects = theirs.nouns or write.argument_nouns  # `kick(player)` names its object there
    same_subject = ours.subject and set(ours.subject) <= objects
    same_subject = same_subject and not names.gives_an_id(read.tool)
    if same_subject and (same_id or names.edits(write.tool) or not theirs.nouns):
        return "same subject"
    services = {names.service(read.tool), names.service(write.tool)}
    home = set(names.nouns(names.words(names.service(read.tool)))) if len(services) == 1 else set()
    about, touches = ours.nouns - common_words - home, theirs.nouns - common_words - home
    elsewhere = len(services) == 2 and all(services)
    if elsewhere and not same_id:
        return "shared fields" if about & touches else "other service"
    silent = _is_silent(read) or _is_silent(write) or not (about and touches)
    if same_id or silent or about & touches:
        return "related"
    if (
        home - common_words
        or touches & (read.argument_nouns | read.result_nouns)
        or about & (write.argument_nouns | write.result_nouns)
        or write.argument_nouns & (read.argument_nouns | read.result_nouns)
    ):
        return "shared fields"
    return "unrelated"


def _is_silent(usage: ToolUsage) -> bool:
    """Return True if a name says nothing of its subject, as `op_17` does.

    `drain_node(node)` is not silent, though its verb is unknown.
    """
    name = names.parse(usage.tool)
    return name.verb == "none" and name.nouns.isdisjoint(usage.argument_nouns)
