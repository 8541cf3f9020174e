"""One call before the judge: its candidates, and what the two flows know about them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from semcache.semantic.comparators import SameResult
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.index.neighbours import Neighbours
from semcache.semantic.judge.learner import Scored
from semcache.semantic.judge.profiles import Profile, Profiles
from semcache.semantic.judge.tool import ToolJudge
from semcache.semantic.lookup import Lookup
from semcache.semantic.search import Found, Query
from semcache.semantic.settings import Semantic


class Court(NamedTuple):
    """What all of a cache's judges work with."""

    neighbours: Neighbours
    profiles: Profiles


class Heard(NamedTuple):
    candidate: Candidate
    found: Found
    scored: Scored


@dataclass(slots=True)
class Hearing(Lookup):
    query: Query
    judge: ToolJudge
    tenant: str
    profile: Profile | None = None  # of the new call
    heard: list[Heard] = field(default_factory=list)
    # Candidates that surely ask something else. If they share a result, it is a common one.
    strangers: list[Candidate] = field(default_factory=list)
    chosen: Heard | None = None  # the one whose outcome tests the judge
    audit: bool = False  # it would have been served
    weight: float = 1.0


def ignored(settings: Semantic) -> tuple[str, ...]:
    """The fields of a result that its comparator leaves out."""
    return settings.same_result.ignore if isinstance(settings.same_result, SameResult) else ()
