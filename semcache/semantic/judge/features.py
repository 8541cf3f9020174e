"""A pair of calls as numbers. Each grows with the sign that their results will differ."""

import math
from collections.abc import Sequence, Set
from typing import NamedTuple

from semcache.semantic.judge.lexicon import Edits, Lexicon
from semcache.semantic.judge.profiles import Profile, Text, alignment, code
from semcache.semantic.models.embedding import Vectors

VERSION = 1  # of the features' meaning; labels of another version are not read

_SIDE = (
    *("weakest", "next_weakest", "mean_gap", "gap_sum", "content", "function", "name", "number"),
    *("inversions", "length", "result_words", "result_gap", "result_form"),
)
_LEARNED_SIDE = ("echo", "echo_gap", "echo_result", "kept", "kept_gap", "kept_sum", "risk_gap")
_PAIR = (
    *("distance", "log_distance", "unsure", "words", "stems", "bigrams", "negation", "forms"),
    *("lengths", "any_content", "worst", "uncovered"),
)
_CONTEXT = ("no_result", "rival", "outranked", "alone", "rival_words")


def _sided(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{side}_{name}" for side in ("new", "old") for name in names)


# The first ones need no lexicon, so they serve a new tenant or process too.
GENERAL = (*_CONTEXT, *_PAIR, *_sided(_SIDE))
NAMES = (*GENERAL, *_sided(_LEARNED_SIDE), "worst_kept", "worst_risk", "harm", "worst_harm")
UNSIGNED = ("no_result", "new_length", "old_length")  # these may point either way
# What these are for a rival whose result is unknown, as in a file of pairs.
WITHOUT_RESULT = dict.fromkeys(
    (*_CONTEXT, "uncovered", *_sided(("result_words", "result_gap", "result_form"))), 0.0
) | {"no_result": 1.0}

NO_VECTOR = (0.3, 0.6)  # the gap of a function word, and of another, that has no vector


class Rival(NamedTuple):
    """An earlier call that could answer the new one."""

    profile: Profile
    similarity: float
    approved: bool  # the guard finds the texts equivalent


class Pair(NamedTuple):
    features: list[float]  # one for each of NAMES
    edits: Edits


def describe(new: Profile, rivals: Sequence[Rival], lexicon: Lexicon) -> list[Pair]:
    """The new call beside each rival. With several fields, each feature is its worst field's."""
    pairs = []
    for rival in rivals:
        edits: Edits = {}
        answer = rival.profile.answer
        fields = [
            _field(a, b, rival, answer.words if answer else None, lexicon, edits)
            for a, b in zip(new.texts, rival.profile.texts, strict=True)
        ]
        worst = fields[0] if len(fields) == 1 else list(map(max, *fields))
        harm = lexicon.harm(edits)
        features = [*_context(new, rival, rivals), *worst, sum(harm), max(harm, default=0.0)]
        pairs.append(Pair(features, edits))
    return pairs


def _context(new: Profile, rival: Rival, rivals: Sequence[Rival]) -> list[float]:
    """Whether calls with other results are as near, and explain the new words better."""
    if not (answer := rival.profile.answer):
        return [1.0, 0.0, 0.0, 0.0, 0.0]
    others = [
        (other.similarity, theirs.words)
        for other in rivals
        if (theirs := other.profile.answer) and theirs.digest != answer.digest
    ]
    asked = {stem for text in new.texts for stem in text.content}
    unexplained = asked.difference(answer.words, *(text.stems for text in rival.profile.texts))
    lead = rival.similarity - max((similarity for similarity, _ in others), default=0.0)
    return [
        0.0,
        -5 * min(lead, 0.2),
        lead < 0,
        len(others) + 1 - len(rivals),
        math.sqrt(max((len(unexplained & words) for _, words in others), default=0)),
    ]


def _field(
    a: Text, b: Text, rival: Rival, result: Set[str] | None, lexicon: Lexicon, edits: Edits
) -> list[float]:
    cosines = alignment(a, b)
    new = _Side(a, b, cosines, result, is_new=True)
    old = _Side(b, a, None if cosines is None else cosines.T, result, is_new=False)
    new_learned, old_learned = new.learned(lexicon), old.learned(lexicon)
    new.note(edits)
    old.note(edits)
    distance = max(0.0, 1 - rival.similarity)
    return [
        5 * distance,
        math.log(distance + 0.01),
        not rival.approved,
        _apart(set(a.words), set(b.words)),
        _apart(a.content, b.content),
        _apart(a.bigrams, b.bigrams),
        a.negations != b.negations,
        bool(new.forms or old.forms),
        math.sqrt(abs(len(a.content) - len(b.content))),
        a.content != b.content,
        max(new.gaps[0], old.gaps[0]),
        len(a.content - result) / len(a.content) if result and a.content else 0.0,
        *new.general(),
        *old.general(),
        *new_learned,
        *old_learned,
        max(new_learned[4], old_learned[4]),
        max(new_learned[6], old_learned[6]),
    ]


def _apart(a: Set[object], b: Set[object]) -> float:
    return len(a ^ b) / max(1, len(a | b))


class _Loose(NamedTuple):
    """A word that the other text lacks."""

    stem: str
    content: bool
    gap: float  # how far the other text's nearest word is
    nearest: str | None
    telling: bool  # the old result has it, if the word is old; lacks it, if the word is new


class _Side:
    """One text, seen from the other."""

    def __init__(
        self, own: Text, other: Text, cosines: Vectors | None, result: Set[str] | None, is_new: bool
    ) -> None:
        self.own, self.other = own, other
        best = [] if cosines is None else cosines.max(axis=1).tolist()
        nearest = [] if cosines is None else cosines.argmax(axis=1).tolist()
        stem_at = {row: stem for stem, row in other.rows.items()}
        position = {stem: index for index, stem in enumerate(other.stems)}

        self.loose: list[_Loose] = []
        self.forms: list[tuple[str, bool]] = []  # words that the other has in another inflection
        self.order: list[int] = []
        gaps = []
        for word, stem in zip(own.words, own.stems, strict=True):
            content, matched = stem in own.content, stem in position
            row = own.rows.get(stem) if best else None
            twin = None if row is None else stem_at.get(nearest[row])
            gap = (not matched) * NO_VECTOR[content] if row is None else max(0.0, 1 - best[row])
            if not matched:
                telling = result is not None and (stem in result) != is_new
                self.loose.append(_Loose(stem, content, gap, twin, telling))
            elif content and word not in other.words:
                self.forms.append((stem, result is not None and (word in result) != is_new))
            if content:
                gaps.append(gap)
                if (at := position.get(stem if matched else twin or "")) is not None:
                    self.order.append(at)
        self.gaps = sorted(gaps, reverse=True) or [0.0]

    def general(self) -> list[float]:
        content = [word for word in self.loose if word.content]
        telling = [word.gap for word in content if word.telling]
        order = self.order[:32]
        inversions = sum(x > y for i, x in enumerate(order) for y in order[i + 1 :])
        return [
            self.gaps[0],
            self.gaps[:2][-1],
            3 * sum(self.gaps) / len(self.gaps),
            math.sqrt(sum(word.gap for word in content)),
            math.sqrt(len(content)),
            math.sqrt(len(self.loose) - len(content)),
            any(word.stem in self.own.names for word in content),
            any(not word.stem.isalpha() for word in content),
            2 * inversions / max(1, len(order) * (len(order) - 1)),
            math.log(1 + len(self.own.words)),
            math.sqrt(len(telling)),
            max(telling, default=0.0),
            any(telling for _, telling in self.forms),
        ]

    def learned(self, lexicon: Lexicon) -> list[float]:
        rows = [(0.0,) * 6]
        for word in self.loose:
            echo, kept, risk = lexicon.belief(word.stem, word.content)
            gap = word.gap
            rows.append((echo, echo * gap, echo * word.telling, kept, kept * gap, risk * gap))
        *most, risk_gap = map(max, zip(*rows, strict=True))
        return [*most, math.sqrt(sum(row[4] for row in rows)), risk_gap]

    def note(self, edits: Edits) -> None:
        for word in self.loose:
            edits[code(word.stem)] = 0.5 + word.gap
            if word.nearest and word.nearest not in self.own.stems:
                edits[hash(frozenset((code(word.stem), code(word.nearest))))] = 0.7
        for stem, _ in self.forms:
            edits[hash((code(stem),))] = 0.7
        edits.update(dict.fromkeys(self.own.bigrams - self.other.bigrams, 0.25))
