"""Split text into words, numbers, identifiers and symbols, in any language."""

import re
import unicodedata

from semcache.semantic.guard.reading import Kind, Term

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_UNSPACED = f"{HAN}\u3040-\u30ff"
_LETTER = rf"[^\W{_UNSPACED}]"
# Every repeat is possessive or bounded, so long input takes linear time.
_TOKEN = re.compile(
    rf"""
      (?P<literal>`[^`]{{1,200}}`(?!`)|https?://[^\s"<>]*[^\s"<>.,;?!)])
    | (?P<initials>(?:[A-Za-z]\.){{1,4}}[A-Za-z]\b\.?(?![\w.]))
    | (?P<grouped>(?<![\d,])\d{{1,3}}(?:,\d{{3}}){{1,6}}(?:\.\d+)?(?!\d|,\d))
    | (?P<clitic>(?<=\w)\ ?'\ ?(?i:s|t|re|ve|ll|d|m)\b(?!'))
    | (?P<run>
        (?:(?<![\w.)])(?:--?|\.{{1,2}}/|~/|[./@])(?={_LETTER}))?
        {_LETTER}++(?:(?:[-./\\@:&]|:\\|::|/\.|(?<=\d),(?=\d)|(?<=\b[OoDd])'){_LETTER}++)*+
        (?:(?<=[A-Za-z])(?:\+\+|\#)(?!\w))?
      )
    | (?P<other>!=|[<>=]=+|->|=>|\S)
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?\.?\d+(?:[.,]\d+)*")
_LOWER_CAMEL = re.compile(r"[a-z]{2}[a-z]*+[A-Z]")
_QUOTED = re.compile(
    r'(?<!\d)"[^"]{1,200}"|(?<!\w)\'(?![ \'])[^\']{1,200}(?<! )\'(?!\w)|[「『][^」』]{1,200}'
)
_SENTENCE_ENDS = frozenset(".?!:;。")
_PUNCTUATION = _SENTENCE_ENDS | frozenset(",、—¿¡·،؟।")
_SILENT = frozenset("\"'`«»「」『』《》")
_ARITHMETIC = re.compile(r"[*^=+]|\d ?[/-] ?[\d(]|\) ?[/-]|\w\(\)|\w\[|\b(?:AND|OR)\b")


def tokenise(text: str) -> list[Term]:
    quoted = {at for match in _QUOTED.finditer(text) for at in range(*match.span())}
    # Brackets group a formula, but only set words aside in prose.
    brackets = "" if _ARITHMETIC.search(text) else "()"
    shouting = text.isupper() and text.count(" ") > 1
    tokens: list[Term] = []
    starts_sentence = True
    for match in _TOKEN.finditer(text):
        for token in _tokens_of(match, brackets, match.start() in quoted):
            if token.kind is Kind.WORD:
                if shouting:
                    token.text = token.text.lower()
                capitals = token.text[1:] if starts_sentence else token.text
                token.named = capitals != capitals.lower() and token.text != "I"
            if match.start() in quoted and token.kind is not Kind.BREAK:
                token.quoted = token.named = True
            starts_sentence = token.key in _SENTENCE_ENDS
            tokens.append(token)
    return tokens


def _tokens_of(match: re.Match[str], brackets: str, in_quotes: bool) -> list[Term]:
    text = match[0]
    match match.lastgroup:
        case "literal":
            return [Term(text, text.strip("`"), Kind.IDENTIFIER)]
        case "initials":
            return [word(text.replace(".", ""))]
        case "grouped":
            return [Term(text, text, Kind.NUMBER)]
        case "clitic":
            return [word(text.replace(" ", "").lower())]
        case "run":
            parts = text.split("-")
            return [classify(part) for part in (parts if _is_compound(parts) else [text])]
    if text.isalpha() or unicodedata.category(text[0]).startswith("M"):
        return [word(text)]
    before = match.string[max(match.start() - 12, 0) : match.start()]
    after = match.string[match.end() : match.end() + 2]
    if _is_meant(text, before, after) and (text not in "'\"" or not in_quotes):
        return [Term(text, text, Kind.SYMBOL)]
    if text in _SILENT:
        return []
    is_dash = text == "-" and before[-1:] in (" ", "-") and after[:1] in (" ", "-") and brackets
    is_break = text in _PUNCTUATION or text in brackets or is_dash
    return [Term(text, text, Kind.BREAK if is_break else Kind.SYMBOL)]


def _is_meant(mark: str, before: str, after: str) -> bool:
    """Tell whether a punctuation mark is content, as in 6', 5!, $? and "split by ;"."""
    last = before[-1:]
    if mark in "'\"":
        return last.isdigit() or (mark == "'" and last.isalpha() and after[:1] in ("(", "'"))
    if mark == "!":
        is_method = " " in before and last.islower() and after[:1] == " " and after.islower()
        is_factorial = last.isdigit() or last == ")" or _is_variable(before[-2:])
        if is_method or is_factorial or after[:1].isalnum():
            return True
    if mark not in _PUNCTUATION:
        return False
    stands_alone = last == " " and (not after or before.endswith((" by ", " on ", " with ")))
    is_quoted = last in ("'", '"') and after[:1] == last
    return stands_alone or is_quoted or (mark in "?." and last in ("$", "*", "/", "\\"))


def _is_variable(before: str) -> bool:
    return before.strip().isascii() and len(before.strip()) == 1


def _is_compound(parts: list[str]) -> bool:
    """Tell "one-way" and "5-day" from "ORD-12", "x-y" and "--force"."""
    if len(parts) < 2 or all(len(part) < 2 for part in parts):
        return False
    counted = parts[0].isdecimal() and parts[1].islower() and len(parts[1]) > 2
    return all(part.isalpha() for part in parts[counted:])


def word(text: str) -> Term:
    return Term(text, text.lower())


def classify(text: str) -> Term:
    """Make a token of one unspaced run of characters."""
    if _NUMBER.fullmatch(text):
        return Term(text, text, Kind.NUMBER)
    if text.isalpha() and not _LOWER_CAMEL.match(text):
        return word(text)
    # "ua123" is "UA123" typed lazily, but the case of a path, flag or hash is part of it.
    is_code = text[0].isalnum() and text.replace("-", "").rstrip("+#").isalnum()
    folds = (is_code and (text.isupper() or text.istitle())) or text.lower().endswith(".js")
    return Term(text, text.lower() if folds else text, Kind.IDENTIFIER)
