"""Detecting the changes of word order that an entailment model overlooks.

It accepts "a radical journalist and Welsh politician" for "a Welsh journalist and radical
politician". Moving a whole phrase is usually harmless, so this looks only for the other moves.
"""

import functools
import itertools
import re
from difflib import Match, SequenceMatcher
from typing import Literal

from semcache.semantic import guard

_WORD = re.compile(r"\w+|,")
_JOINERS = ("and", "or")
_ADVERBS = frozenset(
    {"also", "then", "first", "later", "next", "today", "since", "still", "once", "again", "often"}
)
_COPULAS = ("is", "are", "was", "were")
_MOST_RUNS = 40  # texts that match only in more pieces than this count as a trade
_MOST_WORDS = 300  # matching is quadratic, and the model can't read a longer pair anyway


def worst_move(a: str, b: str) -> Literal["trade", "lone word"] | None:
    """Return the riskiest change of word order between two texts, or None if all are harmless.

    A "trade" is two parts changing places around a third, as in "Ann called Bob" and "Bob called
    Ann". "Lone word" stands for the lesser moves, which the model judges well only when it is
    certain. Items of a list may move freely.
    """
    written, other = (_WORD.findall(text) for text in sorted((a, b)))
    left, right = ([word.lower() for word in words] for words in (written, other))
    if max(len(left), len(right)) > _MOST_WORDS:
        return "trade"
    runs = _shared_runs(left, right)
    if len(runs) > _MOST_RUNS:
        return "trade"
    content = [run for run in runs if any(map(_term, _words(left, run)))]
    is_doubtful = False
    for first, last in itertools.combinations(content, 2):
        gaps = left[first.a + first.size : last.a], right[last.b + last.size : first.b]
        if first.b < last.b or all(map(_joins_a_list, gaps)):
            continue
        pivots = [run for run in runs if first.a < run.a < last.a and last.b < run.b < first.b]
        if not pivots:
            lone = (left[run.a] for run in (first, last) if run.size == 1)
            is_doubtful |= not all(map(_moves_freely, lone))
        elif len(pivots) == 1 and " ".join(_words(left, pivots[0])) in _COPULAS:
            is_doubtful = True  # "the host was Ann", "Ann was the host"
        elif all("," in gap for gap in gaps) and _are_names(written, first, last):
            is_doubtful = True  # perhaps two items of a long list
        elif any(run in content for run in pivots) or not _dated(left, first, last):
            return "trade"
    return "lone word" if is_doubtful else None


def _words(words: list[str], run: Match) -> list[str]:
    return words[run.a : run.a + run.size]


def _are_names(words: list[str], *runs: Match) -> bool:
    """Return True if every content word of the runs is capitalised."""
    return all(w[0].isupper() or not _term(w) for run in runs for w in _words(words, run))


def _dated(words: list[str], *runs: Match) -> bool:
    """Return True if just one run holds a number, as in "in Oslo in 1923": it keeps its role."""
    return sum(any(map(str.isdigit, _words(words, run))) for run in runs) == 1


def _moves_freely(word: str) -> bool:
    """Return True for a short word, a number or an adverb, whose place seldom matters."""
    return len(word) <= 3 or word.isdigit() or word.endswith("ly") or word in _ADVERBS


@functools.lru_cache(4096)
def _term(word: str) -> str:
    """Return a content word's stem, or nothing for a function word."""
    return " ".join(guard.terms(word))


def _shared_runs(left: list[str], right: list[str]) -> list[Match]:
    """Return the runs of words that both texts have, in the left one's order."""
    ours: list[str | int] = [_term(word) or word for word in left]
    theirs: list[str | int] = [_term(word) or word for word in right]
    runs: list[Match] = []
    while len(runs) <= _MOST_RUNS:
        run = SequenceMatcher(None, ours, theirs, autojunk=False).find_longest_match()
        if not run.size:
            break
        runs.append(run)
        # Blank the run out on each side, with fillers that can't match each other.
        ours[run.a : run.a + run.size] = [0] * run.size
        theirs[run.b : run.b + run.size] = [1] * run.size
    return sorted(runs)


def _joins_a_list(gap: list[str]) -> bool:
    """Return True if the words between two runs make them items of a list, as ", and" does."""
    gap = [word for word in gap if word != "the"]
    return bool(gap) and gap[0] in (",", *_JOINERS) and gap[-1] in _JOINERS
