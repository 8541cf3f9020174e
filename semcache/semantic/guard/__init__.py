"""Rules that decide whether two similar texts ask for the same thing."""

from semcache.semantic.guard.verdict import EQUIVALENT, Verdict
from semcache.semantic.text import normalise

__all__ = ["RULES_VERSION", "Verdict", "compare", "rewrite", "terms"]

RULES_VERSION = "0"


def terms(text: str) -> tuple[str, ...]:
    filler = {"please", "the", "a", "what", "is", "what's"}
    return tuple(word for word in normalise(text).lower().split() if word not in filler)


def rewrite(text: str) -> str:
    return " ".join(terms(text))


def compare(a: str, b: str) -> Verdict:
    return EQUIVALENT if terms(a) == terms(b) else Verdict("unsure", "words_differ", "words differ")
