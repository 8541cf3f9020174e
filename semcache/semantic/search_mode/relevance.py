"""Search mode's test: would a cached result serve a new query as well as a fresh one?

The cache runs the new query against the items that its bucket holds. A result should contain the
item that wins, and should suit the new query about as well as it suited its own.

That can't see an item which the tool has never returned. So a query that is nearly a copy of the
cached one, where the few words that differ are likely to be the point, is held to stricter rules.
"""

import math
from collections.abc import Collection, Sequence

from semcache.reasons import Reason
from semcache.semantic.fit import Fit
from semcache.semantic.guard import Verdict
from semcache.semantic.index.buckets import Candidate, Neighbour
from semcache.semantic.index.neighbours import RIVALS
from semcache.semantic.index.passages import Passage
from semcache.semantic.index.rows import ranked
from semcache.semantic.words import topic_words

WORD_WEIGHT = 0.3  # an item's score is its cosine, plus this much for having all the query's words
WEAKEST_RIVAL = 0.2  # the least score that a result is measured against, even if it has no rival
CLEAR_MARGIN = 0.2  # a result's lead over its best rival, or its lag, is capped at this
VOTE_SPREAD = 0.07  # an earlier query's vote shrinks by a factor of e for this much less similarity

# Two queries are near copies if neither has more than this many words that the other lacks.
NEAR_COPY_WORDS = 2
# A result is refused to a near copy if its cosine with that is this much lower than with its own
# query. If it lacks one of the new query's words, the cosine must instead be higher, by the gain.
NEAR_COPY_DROP = 0.04
NEW_WORD_GAIN = 0.02
# If two queries have at least this share of their words in common, a change of order is suspect.
SHARED_FOR_ROLES = 0.5
# The guard's doubts about word order, and those that count against a result in `Fit.doubt`.
_OF_ORDER: frozenset[Reason] = frozenset({"order_differs", "roles_differ", "no_rules"})
_NEARLY_VETOES: frozenset[Reason] = frozenset(
    {"negation_differs", "number_differs", "identifier_differs", "opposites"}
)


class Contest:
    """Scores the items near one query, so that each candidate's result can be measured by them.

    An item's score is its cosine with the query, plus a bonus for having the query's words. The
    items outside a result are its *rivals*. Making a contest takes some tens of microseconds.
    """

    def __init__(
        self,
        text: str,
        vector: bytes,
        nearest: dict[Passage, float],
        candidates: Sequence[Candidate],
        seen: Collection[Passage],
    ) -> None:
        """`nearest` has the items' cosines. Those that the caller has `seen` are no rivals."""
        self.words = topic_words(text)
        self._vector = vector
        self._seen = seen
        self._voters = [each for each in candidates if each.neighbour.passages]
        self._cosines, self._scores = dict(nearest), dict(nearest)
        # A word counts for more, the fewer of these items have it.
        having = {
            word: [item for item in nearest if word in item.words]
            for word in [f" {word} " for word in self.words]
        }
        rarity = {word: math.log((RIVALS + 2) / (len(found) + 1)) for word, found in having.items()}
        scale = WORD_WEIGHT / (sum(rarity.values()) or 1.0)
        self._weights = {word: scale * weight for word, weight in rarity.items()}
        for word, weight in self._weights.items():
            for item in having[word]:
                self._scores[item] += weight
        self._rivals = sorted(nearest, key=self._scores.__getitem__, reverse=True)

    def best_rival(self, result: Sequence[Passage]) -> Passage | None:
        """Return the best item that is neither in this result nor already seen."""
        others = (each for each in self._rivals if each not in result and each not in self._seen)
        return next(others, None)

    def fit(self, candidate: Candidate, result: Sequence[Passage], verdict: Verdict) -> Fit:
        """Measure how well a candidate's result suits the query. Some item must have a vector."""
        embedded = [each for each in result if each.vector]
        unscored = [each for each in embedded if each not in self._scores]
        for item, cosine in ranked(unscored, self._vector):
            found = [weight for word, weight in self._weights.items() if word in item.words]
            self._cosines[item], self._scores[item] = cosine, cosine + sum(found)
        rival = self.best_rival(result)
        to_beat = max(self._scores[rival] if rival else 0.0, WEAKEST_RIVAL)
        margin = max(map(self._scores.__getitem__, embedded)) - to_beat
        _, own_cosine = ranked(embedded, candidate.neighbour.vector)[0]

        # Each similar earlier query votes for this result if it holds that query's first item.
        supporters = [voter for voter in self._voters if voter.neighbour.passages[0] in result]
        askers = [each.neighbour for each in (candidate, *supporters)]
        unknown = self._unknown(result, askers)
        return Fit(
            margin=min(max(margin, -CLEAR_MARGIN), CLEAR_MARGIN),
            vote=_votes(supporters) / (_votes(self._voters) or 1.0),
            drop=own_cosine - max(map(self._cosines.__getitem__, embedded)),
            similarity=candidate.similarity,
            unknown=len(unknown) / max(1, len(self.words)),
            sparseness=1 / math.sqrt(max(1, len(self._rivals))),
            doubt=float(bool(verdict.doubts & _NEARLY_VETOES)),
        )

    def _unknown(self, result: Sequence[Passage], askers: Sequence[Neighbour]) -> set[str]:
        """Return the query's words that are in neither the result nor a query that led to it."""
        text = "".join([passage.words for passage in result])
        unknown = {word for word in self.words if f" {word} " not in text}
        for asker in askers:
            if unknown:
                unknown.difference_update(topic_words(asker.texts[0]))
        return unknown


def _votes(voters: Sequence[Candidate]) -> float:
    """Add up the votes of earlier queries. The more similar one is, the more its vote weighs."""
    return sum([math.exp(voter.similarity / VOTE_SPREAD) for voter in voters])


def look_alike(new: Sequence[str], old: Sequence[str], verdict: Verdict, fit: Fit) -> str | None:
    """Say why two queries may look alike and yet ask different things, or return None.

    `new` and `old` are their topic words. "Stage 2 kidney disease" and "stage 5 kidney disease"
    are such a pair: the result of one scores well for the other, and is still wrong.
    """
    shared = [word for word in new if word in old]
    added, dropped = len(new) - len(shared), len(old) - len(shared)
    if not added and not dropped and verdict.doubts - {"words_differ", "no_rules"}:
        return f"they have the same words, which may not mean the same: {verdict.detail}"
    is_reordered = shared != [word for word in old if word in shared]
    is_mostly_shared = len(shared) >= SHARED_FOR_ROLES * (len(new) + dropped)
    if is_reordered and is_mostly_shared and verdict.doubts & _OF_ORDER:
        return "their words are in another order, and may have swapped roles"
    if max(added, dropped) > NEAR_COPY_WORDS:
        return None
    is_substitution = len(new) == len(old) and sum(map(str.__ne__, new, old)) == 1
    if fit.unknown and (is_substitution or fit.drop > -NEW_WORD_GAIN):
        return "each has at most two topic words of its own, and the result lacks a new one"
    if fit.drop > NEAR_COPY_DROP:
        return "each has at most two topic words of its own, and the result suits the old better"
    return None
