"""The words of a text, roughly stemmed, for comparing a query with other queries and results."""

import re
from functools import lru_cache

# Words that say nothing about the topic of a request.
FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the of for to in on at by with from as and is are was were be been being am do does
        did have has had what which who whom whose that this these those it its their there they
        them me my i you your we us our s please can could would will should shall tell show give
        list find return get display all any some also""",
    )
)
# These frame a question, and a page that answers it need not have them.
_FRAMING = FUNCTION_WORDS | frozenset(
    re.findall(
        r"\w+",
        """how why when where if or but so not no t m ve d ll re about got want need way possible
        help know like just than then into up out""",
    )
)
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # scripts in which each character stands as a word
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_SUFFIXES = (("ies", "y"), ("sses", "ss"), ("ss", "ss"), ("ing", ""), ("ed", ""), ("s", ""))


@lru_cache(maxsize=2**14)
def stem(word: str) -> str:
    """Strip the English inflection from a lower-case word: "policies" becomes "policy"."""
    if not word.isalpha():
        return word
    for suffix, ending in _SUFFIXES:
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word.removesuffix(suffix) + ending
            break
    return word.removesuffix("e") if len(word) > 3 else word


def topic_words(text: str) -> tuple[str, ...]:
    """Return the distinct stems that say what a text is about, in order.

    "How do I reset my passwords?" gives ("reset", "password").
    """
    words = _WORD.findall(text.casefold())
    return tuple(dict.fromkeys([stem(word) for word in words if word not in _FRAMING]))
