"""Cut Chinese at the longest listed word. Any other character is a term of its own.

A segmenter cuts one phrase differently in different sentences, so its words are not compared.
It only says where words begin and what they are: the 中 of 中药 is no "in".
"""

import re
from functools import cache

from semcache.semantic.guard.chinese_numbers import NUMERALS
from semcache.semantic.guard.language import Phrases, language
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.tokens import HAN

HAS_HAN = re.compile(f"[{HAN}]")
END = Term("", "", TermKind.BREAK)  # stands for the neighbour of a first or last token
# The standard form of "this", "that", "which" and "a" with any classifier after it.
_POINTERS = {"这": "这个", "此": "这个", "那": "那个", "哪": "哪个", "一": "一个"}


@cache
def _words() -> Phrases:
    """Return every listed word, mapped to its standard spelling."""
    rules = language("zh")
    listed = [
        rules.function_words,
        rules.negations,
        rules.times,
        rules.names,
        rules.droppable,
        rules.questions,
        rules.actions,
        rules.contrasts,
        rules.beings,
        rules.words("openers"),
        rules.words("chatter"),
        rules.words("whole_words"),
        rules.words("open_questions"),
        rules.words("attributes"),
        rules.words("appealing"),
        rules.words("appeals"),
    ]
    spellings = {word: word for words in listed for word in words}
    for classifier in rules.words("classifiers"):
        for pointer, spelling in _POINTERS.items():
            spellings[pointer + classifier] = spelling
            if pointer != "一":
                spellings[f"{pointer}一{classifier}"] = spelling
        spellings |= {f"几{classifier}": "几个", f"哪几{classifier}": "哪些"}
    for row in rules.rows("units") + rules.rows("synonyms"):
        spellings |= dict.fromkeys(row, row[0])
    return Phrases(
        (word if HAS_HAN.search(word) else [word], spelling) for word, spelling in spellings.items()
    )


def segment(tokens: list[Term]) -> list[Term]:
    """Join single characters into listed words, and give each token its part of speech."""
    _tag(tokens)
    keys = ["" if token.quoted else token.key for token in tokens]
    result: list[Term] = []
    at = 0
    while at < len(tokens):
        length, spelling = _match(tokens, keys, at)
        first = tokens[at]
        words = [Term(part, part, tag=first.tag) for part in spelling.split()] or [first]
        words[0].inside = first.inside
        result += words
        at += length or 1
    return result


def _match(tokens: list[Term], keys: list[str], at: int) -> tuple[int, str]:
    """Return the length and standard spelling of the listed word at `at`, or a length of 0."""
    words = _words()
    if keys[at] == "一" and at and (keys[at - 1] in NUMERALS or keys[at - 1] in ("第", "每")):
        return 0, ""  # 十一个 is eleven
    length, spelling = words.match(keys, at)
    end = at + length
    if length < 2:
        return length, spelling
    splits_word = end < len(tokens) and tokens[end].inside and not tokens[end - 1].inside
    if (splits_word or length > 2) and words.match(keys, end - 1)[0] > 1:
        # 怎么办理 is 怎么 and 办理, though 怎么办 is longer.
        shorter = words.match(keys[at : end - 1], 0)
        if splits_word or shorter[0] == length - 1:
            return shorter
    return length, spelling


def _tag(tokens: list[Term]) -> None:
    """Set each token's `tag` and `inside` from the segmenter's words."""
    import rjieba  # loads a dictionary, which only Chinese needs

    at = 0
    for word, tag in rjieba.tag("".join(map(_character, tokens))):
        for offset, token in enumerate(tokens[at : at + len(word)]):
            token.tag, token.inside = tag, offset > 0 and not word.isascii()
        at += len(word)


def _character(token: Term) -> str:
    """Return one character for a token, so that the segmenter's words line up with the tokens."""
    if len(token.text) == 1 and HAS_HAN.match(token.text):
        return token.text
    return "," if token.kind is TermKind.BREAK else "x"
