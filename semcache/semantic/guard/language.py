"""Load a language's word lists from `languages/` into lookup tables, on first use."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from importlib import resources
from typing import Any

from semcache.semantic.guard.inflection import strip_inflection
from semcache.semantic.guard.reading import Term

_REMEMBERED_STEMS = 8192
# The sections whose words a reader makes optional in some places.
_SOMETIMES_OPTIONAL = ("request_verbs", "subjects", "light", "light_in_place")


def entries(text: str) -> list[str]:
    """Split a data file's list, which is separated by commas or line ends."""
    return [entry.strip() for entry in text.replace("\n", ",").split(",") if entry.strip()]


def rows(text: str) -> list[list[str]]:
    """Split a data file's groups, which are separated by semicolons or line ends."""
    return [entries(row) for row in text.replace("\n", ";").split(";") if row.strip()]


@cache
def load(name: str) -> dict[str, Any]:
    """Return the parsed data file with this name, such as "en"."""
    folder = resources.files("semcache.semantic.guard") / "languages"
    return tomllib.loads((folder / f"{name}.toml").read_text(encoding="utf-8"))


class Phrases:
    """A trie of phrases, each with a value, that finds the longest one at a position."""

    def __init__(self, pairs: Iterable[tuple[Sequence[str], str]]) -> None:
        self._tree: dict[str | None, Any] = {}  # by word; a run's value is under None
        for words, value in pairs:
            node = self._tree
            for word in words:
                node = node.setdefault(word, {})
            node[None] = value

    def match(self, words: Sequence[str], at: int) -> tuple[int, str]:
        """Return the length and value of the match, or a length of 0."""
        found, end = (0, ""), at
        node: Any = self._tree
        while end < len(words) and (node := node.get(words[end])):
            end += 1
            if None in node:
                found = end - at, node[None]
        return found

    def find(self, words: Sequence[str]) -> list[tuple[int, int, str]]:
        """Return the start, end and value of each match, from the left and with no overlap."""
        tree = self._tree
        found: list[tuple[int, int, str]] = []
        if tree.keys().isdisjoint(words):
            return found
        end, last = 0, len(words) - 1
        for at, word in enumerate(words):
            if word in tree and at >= end:
                node = tree[word]
                if None in node or (at < last and words[at + 1] in node):
                    length, value = self.match(words, at)
                    if length:
                        end = at + length
                        found.append((at, end, value))
        return found


def spliced(tokens: list[Term], changes: Iterable[tuple[int, int, list[Term]]]) -> list[Term]:
    """Return the tokens with each span (start, end, new tokens) replaced. Spans are in order."""
    result: list[Term] = []
    done = 0
    for start, end, new in changes:
        result += tokens[done:start]
        result += new
        done = end
    return result + tokens[done:]


class LanguageRules:
    """One language's word lists, as sets and maps. A missing section gives an empty table.

    Most attributes are named after a section of the data file, and en.toml explains those. A table
    made by `words` holds spellings, and one made by `keys` holds stems, to look up `Term.key`.
    """

    def __init__(self, name: str) -> None:
        self.data = load(name) if name else {}
        self._inflects = name == "en"
        self.words = cache(self._words)
        self._irregular = {
            form: (row[0], ending)
            for section, ending in (("irregular_verbs", "ed"), ("irregular_nouns", "s"))
            for row in self.rows(section)
            for form in row[1:]
        }
        self._uninflected = self.words("uninflected")
        self.stem = lru_cache(_REMEMBERED_STEMS)(self._stem)
        self.filler = self.words("filler")
        self.people = self.words("people")
        self.links = {word: row[0] for row in self.rows("links") for word in row}
        self.marks: dict[str, list[str]] = {}
        for mark, *words in self.rows("marks"):
            for word in words:
                self.marks.setdefault(word, []).append(mark)
        self.persons = {word: row[0] for row in self.rows("persons") for word in row}
        self.possessives = self.words("possessives")
        self.function_words = frozenset({*self.filler, *self.links, *self.marks, *self.persons})
        self.clashes = self._pairs("clashes")
        self.weak_links = self.words("weak_links")
        self.never_stranded = self.words("never_stranded") | {""}
        self.coordinators = self.words("coordinators")
        self.alike_links = self._pairs("alike_links")
        self.opposite_links = self._pairs("opposite_links")
        self.negations = self.words("negations")
        self.implied_negations = self.keys("implied_negations")
        self.negative_prefixes = self.words("negative_prefixes")
        self.optional = self.keys("optional")
        self.politeness = self.words("politeness") | self.words("asides") | self.words("openers")
        # Every term that a reader may make optional.
        self.droppable = self.optional.union(*map(self.keys, _SOMETIMES_OPTIONAL))
        self.questions = self.keys("questions")
        self.actions = self.keys("actions")
        self.containers = self.keys("containers")
        self.beings = self.keys("beings")
        self.adjectives = self.keys("adjectives")
        self.times = self.keys("times")
        self.vague_times = self.keys("vague_times")
        self.durations = self.keys("durations")
        self.places = self.words("places")
        self.names = self.keys("names") | self.keys("places")
        self.targets = self.keys("targets")
        self.case_matters = self.words("case_matters")
        self.type_names = self.keys("type_names")
        self.name_contexts = self.keys("name_contexts")
        self.technical = self.keys("technical")
        self.technical_senses = self.keys("technical_senses")
        self.mentions = self.keys("mentions")
        self.selectors = self.keys("selectors")
        self.aggregates = self.keys("aggregates")
        self.focusing = self.keys("focusing")
        self.qualifiers = self.keys("qualifiers") | self.focusing
        self.fixed_order = self.keys("fixed_order")
        self.symmetric = self.keys("symmetric")
        self.many_roles = self.keys("many_roles")
        self.code_labels = self.keys("code_labels")
        self.units = {self.key(row[0]) for row in self.rows("units")}
        self.special = self.times | self.units | self.names | self.optional  # not just a word
        self.contrasts: dict[str, set[int]] = {}
        for number, row in enumerate(self.rows("contrasts")):
            for word in row:
                self.contrasts.setdefault(self.key(word), set()).add(number)

    def _stem(self, word: str) -> tuple[str, str]:
        """Return a word's stem and its inflection, such as ("order", "s") for "orders"."""
        if not self._inflects or word in self._uninflected:
            return word, ""
        if word in self._irregular:
            base, ending = self._irregular[word]
            return (base if base in self._uninflected else strip_inflection(base)[0]), ending
        return strip_inflection(word)

    @cached_property
    def vocabulary(self) -> dict[str, str]:
        """Map the stem of every Latin word in the data to its plainest spelling."""
        # Names and tools are written alike in every language.
        # The vocabulary shapes what is embedded, so lists that only refuse stay out too.
        neutral = ("names", "places", "technical", "case_matters")
        left_out = (*neutral, "after_common_openers", "containers")
        prose = [text for name, text in self.data.items() if name not in left_out]
        words = {word for text in prose for word in re.findall("[a-zé]{3,}", text)}
        ranked = sorted(words, key=lambda word: (bool(self.stem(word)[1]), len(word), word))
        return {self.key(word): word for word in reversed(ranked)}

    def key(self, word: str) -> str:
        """Return the stem by which a lower-case word is compared."""
        return self.stem(word)[0]

    def rows(self, section: str) -> list[list[str]]:
        """Return a section's groups of words."""
        return rows(self.data.get(section, ""))

    def _words(self, section: str) -> frozenset[str]:
        """Return a section's words as they are spelled."""
        return frozenset(entries(self.data.get(section, "")))

    def keys(self, section: str) -> frozenset[str]:
        """Return the stems of a section's words."""
        return frozenset(self.key(word) for word in self.words(section))

    def _pairs(self, section: str) -> set[tuple[str, str]]:
        """Return every ordered pair of words that share a group in a section."""
        return {(a, b) for row in self.rows(section) for a in row for b in row if a != b}


@cache
def language(name: str) -> LanguageRules:
    """Return the rules for "en" or "zh", or empty rules for ""."""
    return LanguageRules(name)


@cache
def listed(section: str) -> frozenset[str]:
    """Return a word list from other.toml, which covers the languages that have no rules."""
    return frozenset(entries(load("other")[section]))
