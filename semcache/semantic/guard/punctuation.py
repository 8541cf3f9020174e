"""Tell punctuation that only shapes a sentence from notation, such as `?.`, `&self` and 6'."""

import re

from semcache.semantic.guard.reading import TermKind

SENTENCE_ENDS = frozenset(".?!:;。")
_STOPS = "".join(SENTENCE_ENDS) + ",、—¿¡·،؟।"
_QUOTES = "\"'`"
_TITLE_MARKS = "«»「」『』《》"
_EMPHASIS = re.compile(r"[?!]+|\.+[,;]?")
# Signs that a text is a formula or code, in which brackets and dashes have a meaning.
_FORMULA = re.compile(
    r"[*^=+]|&&|\|\||[\d)] ?/ ?[\d(]|\w\[|\b(?:AND|OR)\b|\( ?\)|,\)|[A-Za-z]\([\w(]"
)
_SUBTRACTION = re.compile(r"\d ?- ?[\d(]|\) ?-")
_LONGEST_QUESTION = 20  # words; longer texts are prose, whatever words they hold
# In a text with one of these words, a mark with space around it is what the text is about.
_ABOUT_NOTATION = re.compile(
    r"\b(?:operators?|symbols?|syntax|literals?|escap(?:e|ing)|regexp?|macros?|delimiter|separator"
    r"|punctuation|missing|(?:un)?expected|python|javascript|js|typescript|java|kotlin|swift|rust"
    r"|ruby|php|perl|haskell|bash|shell|sql|css|yaml|json|vim|git)\b|\bc[#+]|运算符|操作符|符号",
    re.IGNORECASE,
)
# A lone mark after one of these stands for itself, as in "split on ;".
_BEFORE_A_NOUN = (" by", " on", " with", " the", " a", " does", " vs", " between", " is", " of")


class Punctuation:
    """Classifies the punctuation marks of one text, each by its surroundings."""

    def __init__(self, text: str) -> None:
        self._text = text
        is_short = text.count(" ") < _LONGEST_QUESTION
        self._technical = is_short and bool(_ABOUT_NOTATION.search(text))
        self._has_tuples = self._technical and "," in text
        # Brackets group a formula, but only set words aside in prose.
        self._formula = bool(_FORMULA.search(text)) or (
            is_short and (bool(_SUBTRACTION.search(text)) or text.count("(") != text.count(")"))
        )

    def kind(self, start: int, end: int, *, in_quotes: bool) -> str | None:
        """Return the `TermKind` of the mark from `start` to `end`.

        It is a symbol if it is notation, a break if it only shapes the sentence, and a word for an
        & that means "and". A quotation mark gives None.
        """
        mark = self._text[start:end]
        before, after = self._text[max(start - 12, 0) : start], self._text[end : end + 2]
        alone = not before[-1:].strip() and not after[:1].strip()
        if mark in _TITLE_MARKS:
            return None
        if mark[0] in _QUOTES:
            is_prime = before[-1:].isdigit() or (before[-1:].isalpha() and after[:1] in ("(", "'"))
            is_stray = self._technical and len(mark) == 1 and not before.endswith("s")
            return TermKind.SYMBOL if (is_prime or is_stray) and not in_quotes else None
        if mark == "&":
            is_and = alone and before and after and not (self._technical or self._formula)
            return TermKind.WORD if is_and else TermKind.SYMBOL
        if mark in ("-", "--"):
            is_minus = after[1:].isdigit() or before[-2:-1].isdigit() or self._formula
            is_dash = alone and before and after and not (is_minus and mark == "-")
            return TermKind.BREAK if is_dash else TermKind.SYMBOL
        if mark in ("(", ")"):
            return TermKind.SYMBOL if self._formula or self._has_tuples else TermKind.BREAK
        if mark[0] not in _STOPS:
            return TermKind.SYMBOL
        is_meant = (
            self._is_topic(mark, before, after) if alone else self._is_code(mark, before, after)
        )
        return TermKind.SYMBOL if is_meant and mark.isascii() else TermKind.BREAK

    def _is_topic(self, mark: str, before: str, after: str) -> bool:
        """Return True if a mark with space on both sides is what the text is about."""
        if self._technical or (not after and mark not in ",:") or (len(mark) > 1 and mark != "..."):
            return True
        if mark == ":" and before[-2:-1].isdigit() and after[1:].isdigit():
            return True
        return (mark != "," or not after) and f" {before}".rstrip().endswith(_BEFORE_A_NOUN)

    def _is_code(self, mark: str, before: str, after: str) -> bool:
        """Return True if a mark that touches a word or a symbol is notation, as in `a?.b`."""
        last, following = before[-1:].strip(), after[:1].strip()
        if last and last in _QUOTES and following == last:
            return True
        if mark == ",":
            return False
        if len(mark) > 1 and not _EMPHASIS.fullmatch(mark):
            return True
        if not (last + following).isascii():  # Chinese has no space after a mark
            return self._technical and len(mark) > 1
        if not after and mark[0] in "?!":  # `normalise` has kept it
            return True
        if (
            not last
            or (mark == "?" and following in ("+", "*"))
            or (last in "$*/\\" and mark[0] in "?.")
        ):
            return True
        if mark[0] == "!" and (last.isdigit() or last == ")" or len(before[-2:].strip()) == 1):
            return True  # a factorial
        if following.isalnum():
            return mark[0] in "?!" or mark == ".." or (self._technical and mark in (";", "..."))
        # Ruby's "empty?" and "save!" stand in mid-sentence, unlike "hello!".
        is_name = mark in ("?", "!") and " " in before and after[:1] == " " and after.islower()
        return is_name and (self._technical or (mark == "!" and last.islower()))
