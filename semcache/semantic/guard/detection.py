"""Detect a text's language, since English rules would misread French "on" or German "an"."""

import re
from functools import cache, lru_cache

from semcache.semantic.guard.language import language, listed, load
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.tokens import HAN

_HAN = re.compile(f"[{HAN}]")
_NEITHER_LATIN_NOR_HAN = re.compile(
    rf"[^\W\d_a-zA-Z\u00aa-\u024f\u1e00-\u1eff\u2070-\u209f{HAN}]{{2}}"
)
_KANA = re.compile("[\u3040-\u30ff]")
# Endings and runs of letters that are common in English and rare in its neighbours.
_ENGLISH_SHAPE = re.compile(
    "...(?:ing|ed|[^aeiou]y|ies|ness|ship)$|wh|th|sh|ght|[aeo]w|oo|oa|ee[^r]|ea[^u]|ay$"
)


def detect(text: str, tokens: list[Term]) -> tuple[str, bool]:
    """Return the text's language ("en", "zh", or "" for any other), and whether that is certain.

    The script decides where it can. Otherwise each word votes. Bare keywords with no sign of any
    language are taken for English, but not with certainty.
    """
    if not text.isascii():
        if _KANA.search(text) or _NEITHER_LATIN_NOR_HAN.search(text):
            return "", True
        if _HAN.search(text):
            is_chinese = set(text).isdisjoint(load("other")["japanese_characters"])
            return ("zh" if is_chinese else ""), True
    foreign = english = grammar = 0
    for at, token in enumerate(tokens):
        if token.kind is not TermKind.WORD or token.quoted:
            continue
        sign = _sign(token.key)
        if sign == "grammar":
            grammar += 1
        elif sign == "english":
            english += 1
        elif sign == "shared":
            is_inside = 0 < at < len(tokens) - 1 and tokens[at - 1].kind is not TermKind.NUMBER
            foreign += is_inside and _is_preposition(token, tokens[at + 1])
        elif sign:
            # "Los Angeles", "Rio de Janeiro" and "Zürich" are at home in English.
            between_names = 0 < at < len(tokens) - 1 and all(
                tokens[beside].text.istitle() for beside in (at - 1, at + 1)
            )
            is_name = token.named or (token.text.istitle() and sign == "accented")
            foreign += not (is_name or (between_names and token.key in ("de", "da", "del")))
    if foreign and 2 * foreign >= 2 * grammar + english:
        return "", True
    return "en", grammar + english > 0 or any(t.key in listed("mostly_english") for t in tokens)


def _is_preposition(token: Term, following: Term) -> bool:
    """Return True if a word that English shares is used as a foreign preposition here.

    Examples are the "do" of "bus do Krakowa" and the "a" of "hotels a Paris".
    """
    if token.text == "a":
        return following.key in language("en").places
    return token.text in ("do", "am", "i") and following.named and following.text.istitle()


@lru_cache(8192)
def _sign(word: str) -> str:
    """Return what a word suggests about its text's language.

    That is "grammar" for an English function word, "english" for another English word, "foreign",
    "accented", "shared" for a word of English and another language, or "" for nothing.
    """
    rules = language("en")
    if word in listed("shared_with_english"):
        return "shared"
    if word in _foreign_words():
        return "foreign"
    is_known = rules.key(word) in rules.vocabulary
    if not (is_known or word.isascii()):
        return "accented"
    if word in rules.function_words or word in _questions():
        return "grammar"
    return "english" if is_known or _ENGLISH_SHAPE.search(word) else ""


@cache
def _questions() -> frozenset[str]:
    return language("en").words("questions")


@cache
def _foreign_words() -> set[str]:
    return {word for words in load("other")["words"].values() for word in words.split()}
