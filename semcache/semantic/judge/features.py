"""Compute the features of a match: the numbers from which the judge's model scores it.

A match pairs the new call with an old one. Old calls that share a result form a group.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from semcache.semantic.fit import WEIGHTS, Fit
from semcache.semantic.judge.lexicon import Edits, Lexicon
from semcache.semantic.judge.profiles import Answer, Profile, Text, alignment, stem_hash
from semcache.semantic.models.embedding import Vectors

# The features' names are the keys of models/judge.json, and their order is that of saved judges.
_SIDE = (  # of one text, as seen from the other
    "weakest",  # the largest gap of a content word; see `_Side`
    "content",  # content words that the other text lacks
    "function",  # function words that it lacks
    "name",  # whether it lacks a name
    "number",  # whether it lacks a number or a symbol
    "length",
    "result_gap",  # the largest gap of a word that the cached result speaks against
    "result_form",  # whether the cached result speaks against an inflection
)
# These compare two texts and need nothing else, so they serve a new tenant or process too.
GENERAL = (
    "distance",  # between the embeddings
    "unsure",  # the guard did not find the texts equivalent
    "bigrams",  # the Jaccard distance of the texts' word pairs
    "negation",  # the numbers of negations differ
    "forms",  # a shared word is inflected differently
    "inversions",  # how far the shared words are out of order
    *(f"{side}_{name}" for side in ("new", "old") for name in _SIDE),
)
NAMES = (
    *GENERAL,
    "agreed",  # these two wordings have had the same result before
    "members",  # the size of the group
    "spread",  # how much nearer this member is than the group's average
    "margin",  # its lead over the nearest other group
    "unknown",  # new words that no member has
    "left_out",  # words of every member that the new call lacks
    "in_other_results",  # unknown words that only other groups' results have
    *Lexicon.FEATURES,
)
# In search mode these take the place of all the others, which look for equal requests.
SEARCH = ("score", *Fit._fields, "approved", "agreed")

NO_VECTOR = (0.3, 0.6)  # the gap of a function word, and of another, that has no vector
NOTHING_NEAR = 0.4  # stands for the next group's similarity where there is none
ORDERED_WORDS = 32  # the first words, whose order is compared


class Pairing(NamedTuple):
    """An earlier call, and how it relates to the new one."""

    profile: Profile
    similarity: float
    approved: bool = False  # the guard finds the texts equivalent
    agreed: bool = False  # these two wordings have had the same result before
    fit: Fit | None = None  # in search mode, how well its result suits the new call


Groups = dict[bytes, list[Pairing]]  # nearby calls by their result's digest, nearest first


def of_search(pairing: Pairing) -> list[float]:
    """Return the features in `SEARCH`. Each part of the fit is weighted as in its score."""
    checks = [0.0] * (1 + len(WEIGHTS))  # for a result with no text, which only the guard passes
    if fit := pairing.fit:
        checks = [fit.score, *(weight * part for weight, part in zip(WEIGHTS, fit, strict=True))]
    return [*checks, pairing.approved, pairing.agreed]


def of_texts(new: Profile, pairing: Pairing) -> tuple[list[float], Edits]:
    """Return the features in `GENERAL`, and the edits that turn one call into the other.

    With several text fields, each feature is its largest over the fields.
    """
    edits: Edits = {}
    pairs = zip(new.texts, pairing.profile.texts, strict=True)
    fields = [_field(a, b, pairing, edits) for a, b in pairs]
    return fields[0] if len(fields) == 1 else list(map(max, *fields)), edits


def of_group(new: Profile, pairing: Pairing, answer: Answer, groups: Groups) -> list[float]:
    """Return the features that say how well a group covers the new call, beside other groups."""
    members = groups[answer.digest]
    others = [group[0] for digest, group in groups.items() if digest != answer.digest]
    wordings = [member.profile.content for member in members]
    unknown = new.content.difference(*wordings)
    unexplained = unknown - answer.words
    results = [other.profile.answer.words for other in others if other.profile.answer]
    runner_up = max((other.similarity for other in others), default=NOTHING_NEAR)
    return [
        pairing.agreed,
        math.log(len(members)),
        5 * (pairing.similarity - sum(member.similarity for member in members) / len(members)),
        math.log((1.02 - runner_up) / (1.02 - pairing.similarity)),
        math.sqrt(len(unknown)),
        math.sqrt(len(frozenset.intersection(*wordings) - new.content)),
        math.sqrt(sum(any(stem in words for words in results) for stem in unexplained)),
    ]


def _field(a: Text, b: Text, pairing: Pairing, edits: Edits) -> list[float]:
    """Return the features in `GENERAL` for one text field, and add its edits to `edits`."""
    cosines = alignment(a, b)
    result = pairing.profile.answer
    new = _Side(a, b, cosines, result, is_new=True)
    old = _Side(b, a, None if cosines is None else cosines.T, result, is_new=False)
    edits.update(new.edits | old.edits)
    return [
        math.log(max(0.0, 1 - pairing.similarity) + 0.01),
        not pairing.approved,
        len(a.bigrams ^ b.bigrams) / max(1, len(a.bigrams | b.bigrams)),
        a.negations != b.negations,
        new.inflected or old.inflected,
        _inversions(new.order[:ORDERED_WORDS]),
        *new.features,
        *old.features,
    ]


def _inversions(order: Sequence[int]) -> float:
    """Return the share of pairs that are out of order: the normalised Kendall tau distance."""
    count = sum(x > y for i, x in enumerate(order) for y in order[i + 1 :])
    return 2 * count / max(1, len(order) * (len(order) - 1))


class _Side:
    """The features in `_SIDE` of one text, as seen from the other.

    A word's gap is its cosine distance to the other text's nearest word. The cached result speaks
    against a differing word if it has one that only the old text has, or lacks one that only the
    new text has.
    """

    def __init__(
        self, own: Text, other: Text, cosines: Vectors | None, result: Answer | None, is_new: bool
    ) -> None:
        edits: Edits = dict.fromkeys(own.bigrams - other.bigrams, 0.25)
        best = [] if cosines is None else cosines.max(axis=1).tolist()
        nearest = [] if cosines is None else cosines.argmax(axis=1).tolist()
        stem_at = {row: stem for stem, row in other.rows.items()}
        position = {stem: index for index, stem in enumerate(other.stems)}
        stems, their_words = set(own.stems), set(other.words)

        self.order: list[int] = []  # where the other text has each content word
        self.inflected = result_form = False
        unmatched = []
        function_words = 0
        weakest = result_gap = 0.0
        for word, stem in zip(own.words, own.stems, strict=True):
            content, matched = stem in own.content, stem in position
            row = own.rows.get(stem) if best else None
            twin = None if row is None else stem_at.get(nearest[row])  # the nearest other word
            gap = (not matched) * NO_VECTOR[content] if row is None else max(0.0, 1 - best[row])
            if not matched:
                edits[stem_hash(stem)] = 0.5 + gap  # an added word
                if twin and twin not in stems:
                    edits[hash(frozenset((stem_hash(stem), stem_hash(twin))))] = 0.7  # a swap
            if not content:
                function_words += not matched
                continue
            weakest = max(weakest, gap)
            if (at := position.get(stem if matched else twin or "")) is not None:
                self.order.append(at)
            if not matched:
                unmatched.append(stem)
                if result and (stem in result.words) != is_new:
                    result_gap = max(result_gap, gap)
            elif word not in their_words:
                self.inflected = True
                edits[hash((stem_hash(stem),))] = 0.7  # a changed inflection
                result_form |= result is not None and (word in result.words) != is_new
        self.edits = edits
        self.features: list[float] = [
            weakest,
            math.sqrt(len(unmatched)),
            math.sqrt(function_words),
            not own.names.isdisjoint(unmatched),
            not all(map(str.isalpha, unmatched)),
            math.log(1 + len(own.words)),
            result_gap,
            result_form,
        ]
