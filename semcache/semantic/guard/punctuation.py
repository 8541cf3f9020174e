"""Tell punctuation that only shapes a sentence from notation, such as `?.`, `&self` and 6'."""

import re

from semcache.semantic.guard.reading import Kind

SENTENCE_ENDS = frozenset(".?!:;。")
_STOPS = "".join(SENTENCE_ENDS) + ",、—¿¡·،؟।"
_QUOTES = "\"'`"
_TITLE_MARKS = "«»「」『』《》"
_EMPHASIS = re.compile(r"[?!]+|\.+[,;]?")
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
_BEFORE_A_NOUN = (" by", " on", " with", " the", " a", " does", " vs", " between", " is", " of")


class Punctuation:
    """The marks of one text."""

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
        """A symbol, a break, a word for the & that means "and", or None for a quotation mark."""
        mark = self._text[start:end]
        before, after = self._text[max(start - 12, 0) : start], self._text[end : end + 2]
        alone = not before[-1:].strip() and not after[:1].strip()
        if mark in _TITLE_MARKS:
            return None
        if mark[0] in _QUOTES:
            is_prime = before[-1:].isdigit() or (before[-1:].isalpha() and after[:1] in ("(", "'"))
            is_stray = self._technical and len(mark) == 1 and not before.endswith("s")
            return Kind.SYMBOL if (is_prime or is_stray) and not in_quotes else None
        if mark == "&":
            is_and = alone and before and after and not (self._technical or self._formula)
            return Kind.WORD if is_and else Kind.SYMBOL
        if mark in ("-", "--"):
            is_minus = after[1:].isdigit() or before[-2:-1].isdigit() or self._formula
            is_dash = alone and before and after and not (is_minus and mark == "-")
            return Kind.BREAK if is_dash else Kind.SYMBOL
        if mark in ("(", ")"):
            return Kind.SYMBOL if self._formula or self._has_tuples else Kind.BREAK
        if mark[0] not in _STOPS:
            return Kind.SYMBOL
        is_meant = (
            self._is_topic(mark, before, after) if alone else self._is_code(mark, before, after)
        )
        return Kind.SYMBOL if is_meant and mark.isascii() else Kind.BREAK

    def _is_topic(self, mark: str, before: str, after: str) -> bool:
        """Judge a mark with space on both sides, which some people write in prose too."""
        if self._technical or (not after and mark not in ",:") or (len(mark) > 1 and mark != "..."):
            return True
        if mark == ":" and before[-2:-1].isdigit() and after[1:].isdigit():
            return True
        return (mark != "," or not after) and f" {before}".rstrip().endswith(_BEFORE_A_NOUN)

    def _is_code(self, mark: str, before: str, after: str) -> bool:
        """Judge a mark that touches a word or another symbol."""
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
