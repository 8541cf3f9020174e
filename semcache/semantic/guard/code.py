"""Compare any code in two texts exactly, since code has no synonyms, plurals or filler.

Its punctuation and layout count too. Only the case of SQL's keywords doesn't.
"""

import re
from itertools import zip_longest

from semcache.semantic.guard.verdict import Verdict, difference

# The start of an SQL statement.
_SQL = re.compile(
    r"""\bselect\s++(?:distinct\s++)?(?:[\w.]++(?:\s++as\s++\w++)?\s++from\s|[\w.]*+\s*+[*(,"`\[])
    | (?-i:\bSELECT\s) | \b(?:insert\s++into|delete\s++from|update\s++\S{1,99}\s++set)\s
    | ^(?:create|alter|drop|truncate)\s++(?:table|view|index|database)\s++(?!(?:in|with|on)\s)
    | ^(?:desc|describe|use)\s++(?:table\s++)?\S++$
    | ^show\s++(?:columns|create|tables|index|table$)\b""",
    re.VERBOSE | re.IGNORECASE,
)
_SQL_WORD = re.compile(
    """add|all|alter|and|as|asc|avg|between|by|case|columns?|count|create|delete|desc|describe
    |distinct|drop|else|end|except|exists|from|group|having|in|inner|insert|intersect|into|is|join
    |left|like|limit|max|min|not|null|offset|on|or|order|outer|right|select|set|show|sum|tables?
    |then|union|update|use|values|when|where|with""",
    re.VERBOSE | re.IGNORECASE,
)
# The start of a shell command or of a line of a program.
_PROGRAM = re.compile(
    r"""(?:ls|cd|rm|mv|cp|mkdir|rmdir|sudo|def|const|kubectl|echo)\s | return\s\S++$ | cat\s\S++$
    | (?:pip3?|npm|yarn|apt|apt-get|brew|cargo|gem|conda)\s(?:install|uninstall|add|show)\s
    | (?:git\s(?:checkout|switch|branch)|docker\s(?:run|pull|logs))\s\S++$
    | import\s\S++$ | from\s\S++\simport\s | [a-z]++(?:\s\S++){0,3}?\s(?:--?[a-z]|\|\s)""",
    re.VERBOSE,
)
_SIGN_OF_CODE = re.compile(r"\n[ \t]++\S|[=;{#]|\w[(\[]|//|--", re.ASCII)
# The start of a call, a subscript or an assignment inside a sentence.
_OPENING = re.compile(r"(?<![\w.])[\w.]++(?:[(\[]| ?[<>!+*-]?==? ?[^\s=])|[\[{]", re.ASCII)
# One token of code: a string, a word, a line's indent or a symbol.
_PIECE = re.compile(r"""'[^'\n]{0,200}'|"[^"\n]{0,200}"|\w+|\n[ \t]*+(?=\S)|\S""")
_MARK = re.compile(r"[\n(\[{=|]")


def code_difference(a: str, b: str) -> Verdict | None:
    """Return a veto if two otherwise equivalent texts hold different code.

    Example: "SELECT id FROM users" / "SELECT id FROM user".
    """
    a, b = a.strip(), b.strip()
    if not (_may_be_code(a) or _may_be_code(b)):
        return None
    for ours, theirs in zip_longest(*_code(a, b), fillvalue=""):
        if ours != theirs:
            is_layout = "\n" in (ours[:1], theirs[:1])
            what = "the lines or their indents differ" if is_layout else difference(ours, theirs)
            return Verdict("different", "identifier_differs", f"in code, {what}")
    return None


def _may_be_code(text: str) -> bool:
    """Return False for nearly all prose, which spares it the slower searches."""
    if _MARK.search(text) or _SQL.match(text) or _PROGRAM.match(text):
        return True
    text = text.lower()
    return "select" in text or "insert" in text or "delete" in text or "update" in text


def _code(a: str, b: str) -> tuple[list[str], list[str]]:
    """Return the tokens of the code in each text.

    A statement must be one in both texts, since "select flights from Oslo" may be English.
    """
    if (ours := _SQL.search(a)) and (theirs := _SQL.search(b)):
        return _statement(a[ours.start() :]), _statement(b[theirs.start() :])
    is_laid_out = any("\n" in text and _SIGN_OF_CODE.search(text) for text in (a, b))
    if (_PROGRAM.match(a) and _PROGRAM.match(b)) or (is_laid_out and _has_lines(a, b)):
        return _pieces(a), _pieces(b)
    return _expression(a), _expression(b)


def _has_lines(a: str, b: str) -> bool:
    """Return True if line breaks may carry meaning, which they don't in merely wrapped prose."""
    return ("\n" in a and "\n" in b) or bool(_SIGN_OF_CODE.search(" ".join(a.split())))


def _pieces(text: str) -> list[str]:
    return _PIECE.findall(text.rstrip(".?!; "))


def _statement(text: str) -> list[str]:
    """Return the tokens of an SQL statement, with its keywords in lower case."""
    has_comments = "--" in text or "#" in text  # which end with their line
    pieces = (piece for piece in _pieces(text) if has_comments or piece[0] != "\n")
    return [piece.lower() if _SQL_WORD.fullmatch(piece) else piece for piece in pieces]


def _expression(text: str) -> list[str]:
    """Return the tokens from a sentence's first call, subscript or assignment to its last."""
    if not (openings := list(_OPENING.finditer(text))):
        return []
    last_word = text.find(" ", openings[-1].end())
    end = max(len(text) if last_word < 0 else last_word, *(text.rfind(c) + 1 for c in ")]}"))
    return _pieces(text[openings[0].start() : end].rstrip(","))
