"""The state of one judged call, which `choosing` fills in and `labelling` reads after the tool."""

from dataclasses import dataclass, field
from typing import NamedTuple

from semcache.semantic.comparators import SameResult
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.judge.budget import Allowance
from semcache.semantic.judge.learner import Scored
from semcache.semantic.judge.profiles import Profile
from semcache.semantic.judge.tables import Agreements, Table
from semcache.semantic.judge.tool import ToolJudge
from semcache.semantic.lookup import Lookup, Match
from semcache.semantic.query import Found, Query


class Option(NamedTuple):
    """A live entry that could answer the call. No two options have the same result."""

    match: Match
    found: Found
    scored: Scored

    @property
    def candidate(self) -> Candidate:
        return self.match.candidate

    def error(self, allowance: Allowance) -> float:
        """Return the probability that serving it would be wrong."""
        return allowance.error(self.scored.score, self.scored.pairing.approved)


@dataclass(slots=True)
class JudgedCall:
    """One call to a tool that has a judge, with its candidates and what was decided."""

    query: Query
    lookup: Lookup
    judge: ToolJudge
    tenant: str
    profiles: Table[Profile]  # of recent entries; an evicted one is made again
    agreements: Agreements
    profile: Profile | None = None  # of this call's texts
    digests: dict[str, bytes] = field(default_factory=dict)  # of candidates' results, by key
    options: list[Option] = field(default_factory=list)  # best first
    # Candidates that surely ask something else. If they share a result, it is a common one.
    strangers: list[Candidate] = field(default_factory=list)
    chosen: Option | None = None  # the one whose outcome tests the judge
    audit: bool = False  # it would have been served
    expected: float | None = None  # its predicted probability of error, as in `JudgeTrial`

    @property
    def ignored(self) -> tuple[str, ...]:
        """The fields of a result that its comparator leaves out."""
        comparator = self.query.settings.same_result
        return comparator.ignore if isinstance(comparator, SameResult) else ()
