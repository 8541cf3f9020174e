"""Choose the rules for a text. English rules would misread French "on" or German "an"."""

import re
from functools import cache

from semcache.semantic.guard.language import entries, language, load
from semcache.semantic.guard.reading import Kind, Term
from semcache.semantic.guard.tokens import HAN

_HAN = re.compile(f"[{HAN}]")
_NEITHER_LATIN_NOR_HAN = re.compile(
    rf"[^\W\d_a-zA-Z\u00aa-\u024f\u1e00-\u1eff\u2070-\u209f{HAN}]{{2}}"
)
_KANA = re.compile("[\u3040-\u30ff]")
_ENGLISH_SHAPE = re.compile(
    "...(?:ing|ed|[^aeiou]y|ies|ness|ship)$|wh|th|sh|ght|[aeo]w|oo|oa|ee[^r]|ea[^u]|ay$"
)


def detect(text: str, tokens: list[Term]) -> tuple[str, bool]:
    """Return the name of the rules, or "", and whether the text gives evidence for them."""
    if _KANA.search(text) or _NEITHER_LATIN_NOR_HAN.search(text):
        return "", True
    if _HAN.search(text):
        return ("zh" if set(text).isdisjoint(load("other")["japanese_characters"]) else ""), True
    foreign_words, shared_words, likely_words = _word_lists()
    rules = language("en")
    foreign = english = grammar = 0
    for at, token in enumerate(tokens):
        if token.kind is not Kind.WORD or token.quoted:
            continue
        if token.key in shared_words:
            foreign += 0 < at < len(tokens) - 1 and _is_preposition(token, tokens[at + 1])
            continue
        is_listed = rules.key(token.key) in rules.vocabulary
        if token.key in foreign_words or not (is_listed or token.key.isascii()):
            # "Los Angeles", "Rio de Janeiro" and "Zürich" are at home in English.
            between_names = 0 < at < len(tokens) - 1 and all(
                tokens[beside].text.istitle() for beside in (at - 1, at + 1)
            )
            is_name = token.named or (token.text.istitle() and token.key not in foreign_words)
            foreign += not (is_name or (between_names and token.key in ("de", "da", "del")))
        elif token.key in _grammar_words():
            grammar += 1
        elif is_listed or _ENGLISH_SHAPE.search(token.key):
            english += 1
    if foreign and 2 * foreign >= 2 * grammar + english:
        return "", True
    return "en", grammar + english > 0 or any(token.key in likely_words for token in tokens)


def _is_preposition(token: Term, following: Term) -> bool:
    """In "bus do Krakowa" and "hotels a Paris" an English word stands where English has none."""
    if token.text == "a":
        return following.key in language("en").places
    return token.text in ("do", "am", "i") and following.named and following.text.istitle()


@cache
def _grammar_words() -> frozenset[str]:
    english = language("en")
    return english.function_words | english.words("questions")


@cache
def _word_lists() -> tuple[set[str], set[str], set[str]]:
    other = load("other")
    foreign = {word for words in other["words"].values() for word in words.split()}
    return (
        foreign,
        set(entries(other["shared_with_english"])),
        set(entries(other["mostly_english"])),
    )
