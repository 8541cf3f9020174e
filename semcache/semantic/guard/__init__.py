"""The guard: rules that decide whether two similar texts ask for the same thing.

Embeddings can't tell "Oslo to Rome" from "Rome to Oslo", so a semantic match must also pass these
rules. The guard works in two phases:

- It reads each text. `tokens` splits it, `detection` picks a language, and `english` or `chinese`
  reduces the tokens to a `Reading`, whose vocabulary `reading` explains.
- It compares the two readings. `comparison` runs each family of rules, such as `vetoes`, `links`
  and `order`, and returns a `Verdict`.

The rules' docstrings write a pair of texts as "one" / "other". See also docs/reference/guard.md.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from semcache.semantic.guard.chinese import read_chinese
from semcache.semantic.guard.code import code_difference
from semcache.semantic.guard.comparison import compare_with_rules, compare_without_rules, key_of
from semcache.semantic.guard.detection import detect
from semcache.semantic.guard.english import read_english
from semcache.semantic.guard.keywords import field_difference
from semcache.semantic.guard.language import language
from semcache.semantic.guard.reading import Reading, Term, TermKind
from semcache.semantic.guard.synonyms import Synonyms
from semcache.semantic.guard.tokens import tokenise
from semcache.semantic.guard.verdict import EQUIVALENT, Verdict
from semcache.semantic.text import normalise

__all__ = ["EQUIVALENT", "RULES_VERSION", "Guard", "Verdict", "compare", "rewrite", "terms"]

# Part of the model signature: raise it when `rewrite` changes for ordinary texts.
RULES_VERSION = "3"

_READERS = {"en": read_english, "zh": read_chinese}
_LONGEST_CACHED_TEXT = 500


class Guard:
    """Compares and rewrites texts by the rules, with one tool's settings.

    `keywords` says that the tool takes keywords, so that most changes of order are harmless.
    `synonyms` lists groups of words that the tool treats alike.
    """

    def __init__(self, keywords: bool = False, synonyms: Sequence[Sequence[str]] = ()) -> None:
        self._keywords = keywords
        self._synonyms = Synonyms(synonyms) if synonyms else None
        # What the settings add to the model signature; nothing for the defaults.
        self.mark = "-k" if keywords else ""
        if synonyms:
            listed = ascii(sorted(map(sorted, synonyms))).encode()
            self.mark += f"-s{hashlib.sha256(listed).hexdigest()[:8]}"

    def compare(self, a: str, b: str) -> Verdict:
        """Return the verdict on two texts. Its level doesn't depend on which comes first."""
        if a == b:
            return EQUIVALENT
        if len(a) + len(b) > 2 * _LONGEST_CACHED_TEXT:
            return self._compare(a, b)
        return _compare_cached(self, a, b)

    def __hash__(self) -> int:
        return hash(self.mark)

    def __eq__(self, other: object) -> bool:
        """Guards with the same settings share their remembered verdicts."""
        return isinstance(other, Guard) and self.mark == other.mark

    def _compare(self, a: str, b: str) -> Verdict:
        """Compare the words and, if they are equivalent, any code or `field: value` pairs."""
        verdict = self._compare_words(a, b)
        if verdict is EQUIVALENT:
            in_fields = field_difference(a, b) if self._keywords else None
            verdict = code_difference(a, b) or in_fields or verdict
        if verdict.level == "unsure" and not verdict.doubts:
            return replace(verdict, doubts=frozenset([verdict.reason]))
        return verdict

    def _compare_words(self, a: str, b: str) -> Verdict:
        """Compare by a language's rules if both texts are in it, and otherwise token by token."""
        a, left = self._parse(a)
        b, right = self._parse(b)
        if a == b:
            return EQUIVALENT
        is_certain = left.certain or right.certain or self._keywords
        if left.language and left.language == right.language and is_certain:
            verdict = compare_with_rules(left, right, self._keywords)
        else:
            ours, theirs = _tokenise(a, self._synonyms), _tokenise(b, self._synonyms)
            verdict = compare_without_rules(ours, theirs, self._keywords)
        if verdict is EQUIVALENT and left.key != right.key:  # equivalent texts must have equal keys
            return Verdict("unsure", "form_differs", "the words are written differently")
        return verdict

    def key(self, text: str) -> str:
        """Return a key for finding equivalent texts without an embedding.

        Equivalent texts always have equal keys. Some others do too, so a match still needs
        `compare`.
        """
        return self._parse(text)[1].key

    def terms(self, text: str) -> tuple[str, ...]:
        """Return the canonical content words, in order."""
        reading = self._parse(text)[1]
        # These seed a Chinese text's vector, so they can't depend on where it was cut into words.
        unsteady = language("zh").droppable if reading.language == "zh" else ()
        return tuple(t.key for t in reading.terms if not (t.optional or t.key in unsteady))

    def rewrite(self, text: str) -> str:
        """Return the text to embed: no filler, and one spelling for each number and synonym."""
        text, reading = self._parse(text)
        if not self._keywords:
            return reading.rewritten or text
        if reading.language == "en":
            # "Check" is dropped as a first word, so it must go from every place.
            rules = language("en")
            words = reading.rewritten.split()
            kept = [word for word in words if rules.key(word.lower()) not in rules.droppable]
            return _sorted(kept) or text
        return _sorted([term.text for term in reading.terms if not term.optional]) or text

    def respell(self, text: str) -> str:
        """Return the text to embed where the rules are off: only the tool's settings apply."""
        text = normalise(text)
        if not self.mark:
            return text
        words = [token.text for token in _tokenise(text, self._synonyms)]
        return (_sorted(words) if self._keywords else " ".join(words)) or text

    def _parse(self, text: str) -> tuple[str, Reading]:
        """Return the normal form of a text, and its reading."""
        read = _read if len(text) > _LONGEST_CACHED_TEXT else _read_cached
        return read(text, self._synonyms)


def _sorted(words: list[str]) -> str:
    return " ".join(sorted(words, key=str.lower))


def _tokenise(text: str, synonyms: Synonyms | None) -> list[Term]:
    return synonyms.apply(tokenise(text)) if synonyms else tokenise(text)


def _read(text: str, synonyms: Synonyms | None) -> tuple[str, Reading]:
    """Normalise a text and read it with its language's reader, or as bare tokens if it has none."""
    text = normalise(text)
    tokens = _tokenise(text, synonyms)
    name, certain = detect(text, tokens)
    if name:
        reading = _READERS[name](tokens)
        reading.certain = certain
    else:
        rewritten = " ".join(token.text for token in tokens) if synonyms else text
        words = [token for token in tokens if token.kind is not TermKind.BREAK]
        reading = Reading(language="", terms=words, rewritten=rewritten)
    reading.key = key_of(reading)
    return text, reading


_read_cached = lru_cache(maxsize=2048)(_read)
_compare_cached = lru_cache(maxsize=512)(Guard._compare)

_DEFAULT = Guard()
compare, terms, rewrite = _DEFAULT.compare, _DEFAULT.terms, _DEFAULT.rewrite
