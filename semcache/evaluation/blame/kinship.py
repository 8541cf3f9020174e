"""How close a write and a read are by their names, and so how much evidence can part them."""

import math
from typing import Literal, NamedTuple

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import Usage

Kinship = Literal[
    "runs anything", "same subject", "related", "shared fields", "unrelated", "other service"
]


class Closeness(NamedTuple):
    """The last two are the calm spans that show a write to leave a read alone."""

    kin: bool
    prior: float  # the write's chance to be the cause of a change, before any evidence
    steady: float  # for a read whose result never changed
    changing: float


KINSHIPS: dict[Kinship, Closeness] = {
    "runs anything": Closeness(True, 0.8, math.inf, math.inf),
    "same subject": Closeness(True, 0.8, 10, math.inf),
    "related": Closeness(True, 0.4, 5, 10),
    "shared fields": Closeness(False, 0.2, 2, 5),
    "unrelated": Closeness(False, 0.1, 1, 3),
    "other service": Closeness(False, 0.05, 0, 1),
}


def kinship_of(read: Usage, write: Usage, shared: set[str], same_id: bool = False) -> Kinship:
    """`shared` are words that every name begins with. `same_id`: both name one entity."""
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
    about, touches = ours.nouns - shared - home, theirs.nouns - shared - home
    elsewhere = len(services) == 2 and all(services)
    if elsewhere and not same_id:
        return "shared fields" if about & touches else "other service"
    silent = _is_silent(read) or _is_silent(write) or not (about and touches)
    if same_id or silent or about & touches:
        return "related"
    if (
        home - shared
        or touches & (read.argument_nouns | read.result_nouns)
        or about & (write.argument_nouns | write.result_nouns)
        or write.argument_nouns & (read.argument_nouns | read.result_nouns)
    ):
        return "shared fields"
    return "unrelated"


def _is_silent(usage: Usage) -> bool:
    """`drain_node(node)` says what it is about, though its verb is unknown. `op_17` doesn't."""
    name = names.parse(usage.tool)
    return name.verb == "none" and name.nouns.isdisjoint(usage.argument_nouns)
