"""Rules that decide whether two similar texts ask for the same thing. See docs/guard.md."""

from functools import lru_cache

from semcache.semantic.guard.chinese import read_chinese
from semcache.semantic.guard.comparison import compare_with_rules, compare_without_rules
from semcache.semantic.guard.detection import detect
from semcache.semantic.guard.english import read_english
from semcache.semantic.guard.reading import Kind, Reading, Term
from semcache.semantic.guard.tokens import tokenise
from semcache.semantic.guard.verdict import EQUIVALENT, Verdict
from semcache.semantic.text import normalise

__all__ = ["RULES_VERSION", "Verdict", "compare", "rewrite", "terms"]

# Part of the vector fingerprint: raise it whenever `rewrite` changes for any text.
RULES_VERSION = "2"

_READERS = {"en": read_english, "zh": read_chinese}
_LONGEST_CACHED_TEXT = 500


def compare(a: str, b: str) -> Verdict:
    """Say whether two texts ask for the same thing. The level doesn't depend on their order."""
    if a == b:
        return EQUIVALENT
    (a, left), (b, right) = _parse(a), _parse(b)
    if a == b:
        return EQUIVALENT
    if left.language and left.language == right.language and (left.certain or right.certain):
        return compare_with_rules(left, right)
    return compare_without_rules(_tokens(a, left), _tokens(b, right))


def terms(text: str) -> tuple[str, ...]:
    """Return the canonical content words, in order."""
    return tuple(term.key for term in _parse(text)[1].terms if not term.optional)


def rewrite(text: str) -> str:
    """Return the text to embed: no filler, and one spelling for each number and synonym."""
    text, reading = _parse(text)
    return reading.rewritten or text


def _tokens(text: str, reading: Reading) -> list[Term]:
    return tokenise(text) if reading.language else reading.terms


def _parse(text: str) -> tuple[str, Reading]:
    """Return the normal form of a text, and its reading."""
    return _read(text) if len(text) > _LONGEST_CACHED_TEXT else _read_cached(text)


def _read(text: str) -> tuple[str, Reading]:
    text = normalise(text)
    tokens = tokenise(text)
    name, certain = detect(text, tokens)
    if not name:
        return text, Reading("", [token for token in tokens if token.kind is not Kind.BREAK], text)
    reading = _READERS[name](tokens)
    reading.certain = certain
    return text, reading


_read_cached = lru_cache(maxsize=2048)(_read)
