"""Search mode's score for how well a cached result suits a new query.

`search_mode/relevance.py` takes the measurements. The score is their weighted sum, and a judge
uses the same measurements as features.
"""

from typing import NamedTuple


class Fit(NamedTuple):
    """The evidence for and against serving one cached result to a new query."""

    margin: float  # the score of its best item, less that of the best item outside it
    vote: float  # the share of similar earlier queries whose first item it holds
    drop: float  # its best cosine with its own query, less its best cosine with the new one
    similarity: float  # the cosine of the two queries
    unknown: float  # the share of the query's words that are in neither it nor those queries
    sparseness: float  # near 1 while the bucket has too few items for the margin to mean much
    doubt: float  # 1 if just one query has a negation, a number or the like, and otherwise 0

    @property
    def score(self) -> float:
        """The weighted sum of the evidence. Zero or more is good enough to serve."""
        return sum(map(float.__mul__, WEIGHTS, self)) + BIAS

    def describe(self) -> str:
        """Put the score into words, for an event's detail."""
        lead = "leads" if self.margin >= 0 else "trails"
        return (
            f"the result scores {self.score:+.1f}, where it needs 0: its best item {lead} the "
            f"cache's other items by {abs(self.margin):.2f}, it holds the first item of "
            f"{self.vote:.0%} of similar searches, and {self.unknown:.0%} of the words are new"
        )


WEIGHTS = Fit(
    margin=15.0, vote=2.0, drop=-7.0, similarity=10.0, unknown=-3.0, sparseness=-2.0, doubt=-1.0
)
BIAS = -7.25
