"""The types that the stages of matching work on.

A `Lookup` is the search for one new call, and a `Match` is one earlier call that might answer it. A
`Stage` looks at the two, and may return a `Refusal`.

`Wording` is the part of a lookup that needs no cache, so that `semcache explain` and `semcache
calibrate` can put a bare pair of texts through the same stages.
"""

import math
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from semcache.driver import Driver
from semcache.reasons import Reason
from semcache.semantic.fit import Fit
from semcache.semantic.guard import Verdict
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.index.neighbours import Nearby, Neighbours
from semcache.semantic.matcher import Matcher
from semcache.semantic.query import Found, LoadEntry, Query, Search


class Refusal(NamedTuple):
    """Why a stage turned a candidate down."""

    reason: Reason
    detail: str | None = None  # plain words that may quote the texts


# For a candidate that is not worth describing, such as one whose entry has gone.
SKIP = Refusal("no_neighbour")


@dataclass(slots=True)
class Match:
    """A candidate on its way through the stages, with what they have found out so far."""

    candidate: Candidate
    verdicts: Sequence[Verdict] = ()  # the guard's, one for each text field
    doubt: Refusal | None = None  # it is refused for this reason unless a later stage settles it
    grounds: Reason = "similar"  # the reason that its hit would give
    found: Found | None = None  # its entry and result, once they have been loaded
    fit: Fit | None = None  # in search mode, how well that result suits the new query

    @property
    def key(self) -> str:
        return self.candidate.neighbour.key

    @property
    def texts(self) -> tuple[str, ...]:
        return self.candidate.neighbour.texts

    @property
    def vetoed(self) -> bool:
        """Whether the guard found that some field means something else."""
        return any(verdict.level == "different" for verdict in self.verdicts)

    def answer(self, reason: Reason, detail: str | None = None, *, serve: bool = False) -> Search:
        """Build the tier's answer about this candidate. It carries the result only with `serve`."""
        return Search(
            reason,
            found=self.found if serve else None,
            source=self.key,
            similarity=self.candidate.similarity,
            detail=detail,
        )


@dataclass(slots=True, kw_only=True)
class Wording:
    """The texts of a new call. The stages that look only at wording need no more than this."""

    texts: tuple[str, ...]
    matcher: Matcher
    patience: float = math.inf  # seconds that it may queue for a verifier
    judged: bool = False  # a judge has the last word, so doubtful candidates go on to it
    verified: int = 0  # candidates that the verifier has seen


@dataclass(slots=True, kw_only=True)
class Lookup(Wording):
    """The search for one `Query`, with access to its bucket and to the store."""

    query: Query
    nearby: Nearby
    neighbours: Neighbours
    load_entry: LoadEntry
    barred: Container[tuple[str, str]]  # the pairs of keys that were reported wrong

    async def live(self, io: Driver, candidate: Candidate) -> Found | None:
        """Return the candidate's entry, or None if it has expired or was invalidated."""
        return await self.neighbours.live(io, self.nearby, candidate, self.load_entry)


# One check of a candidate. It returns a refusal, or None to pass the candidate to the next stage.
Stage = Callable[[Driver, Lookup, Match], Awaitable[Refusal | None]]
