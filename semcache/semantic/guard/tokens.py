"""Split text into words, numbers, identifiers and symbols, in any language."""

import re
import unicodedata

from semcache.semantic.guard.punctuation import SENTENCE_ENDS, Punctuation
from semcache.semantic.guard.reading import Term, TermKind

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_UNSPACED = f"{HAN}\u3040-\u30ff"
_LETTER = rf"[^\W{_UNSPACED}]"
# Every repeat is possessive or bounded, so long input takes linear time.
_TOKEN = re.compile(
    rf"""
      (?P<plain>(?<![^\ ])[a-z]++(?:\ [a-z]++)*(?![^\ ,]))  # most of a text, in one step
    | (?P<literal>`[^`]{{1,200}}`(?!`)|https?://[^\s"<>]*[^\s"<>.,;?!)])
    | (?P<initials>(?:[A-Za-z]\.){{1,4}}[A-Za-z]\b\.?(?![\w.]))
    | (?P<grouped>(?<![\d,])\d{{1,3}}(?:,\d{{3}}){{1,6}}(?:\.\d+)?(?!\d|,\d))
    | (?P<clitic>(?<=\w)\ ?'\ ?(?i:s|t|re|ve|ll|d|m)\b(?!'))
    | (?P<grade>\b(?:AB|[A-FO])[+-](?![^\s,]))
    | (?P<run>
        (?:(?<![\w.)])(?:--?|\.{{1,2}}/|~/|[./@])(?={_LETTER}))?
        {_LETTER}++(?:(?:[-./\\@:&]|:\\|::|/\.|(?<=\d),(?=\d)|(?<=\b[OoDd])'){_LETTER}++)*+
        (?:(?<=[A-Za-z])(?:\+\+|\#)(?!\w))?
      )
    | (?P<other>!=+|[<>=]=+|->|=>|[.?!:;]{{2,8}}|&&|--|//|\*\*|<<|>>|\|\||``|''|\S)
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?\.?\d+(?:[.,]\d+)*")
_LOWER_CAMEL = re.compile(r"[a-z]{2}[a-z]*+[A-Z]")
_QUOTE = re.compile("[\"'「『]")
_QUOTED = re.compile(
    r'(?<!\d)"[^"]{1,200}"|(?<!\w)\'(?![ \'])[^\']{1,200}(?<! )\'(?!\w)|[「『][^」』]{1,200}'
)


def tokenise(text: str) -> list[Term]:
    """Split a normalised text into tokens, and note which are quoted or look like names."""
    quoted: dict[int, int] = {}
    if _QUOTE.search(text):
        for number, match in enumerate(_QUOTED.finditer(text), 1):
            quoted |= dict.fromkeys(range(*match.span()), number)
    punctuation = None
    shouting = text.isupper() and text.count(" ") > 1
    tokens: list[Term] = []
    starts_sentence = True
    for match in _TOKEN.finditer(text):
        in_quotes = quoted.get(match.start(), 0)
        if match.lastgroup == "plain":
            words = match[0].split()
            if not quoted:
                tokens += map(Term, words, words)
                starts_sentence = False
                continue
            found = list(map(Term, words, words))
        elif match.lastgroup != "other":
            found = _tokens_of(match)
        elif match[0].isalpha() or unicodedata.category(match[0][0]).startswith("M"):
            found = [word(match[0])]
        else:
            punctuation = punctuation or Punctuation(text)
            kind = punctuation.kind(*match.span(), in_quotes=bool(in_quotes))
            spelling = "and" if kind is TermKind.WORD else match[0]
            found = [Term(spelling, spelling, kind)] if kind else []
        for token in found:
            if token.kind is TermKind.WORD:
                if shouting:
                    token.text = token.text.lower()
                capitals = token.text[1:] if starts_sentence else token.text
                token.named = capitals != capitals.lower() and token.text != "I"
            if in_quotes and token.kind is not TermKind.BREAK:
                token.quoted, token.named = in_quotes, True
            starts_sentence = token.kind is TermKind.BREAK and token.key[-1] in SENTENCE_ENDS
            tokens.append(token)
    return tokens


def _tokens_of(match: re.Match[str]) -> list[Term]:
    """Return the tokens for one match of `_TOKEN` that is neither plain words nor punctuation."""
    text = match[0]
    match match.lastgroup:
        case "run" if "-" not in text:
            return [classify(text)]
        case "literal":
            return [Term(text, text.strip("`"), TermKind.IDENTIFIER)]
        case "grade":
            return [Term(text, text, TermKind.IDENTIFIER)]
        case "initials":
            return [word(text.replace(".", ""))]
        case "grouped":
            return [Term(text, text, TermKind.NUMBER)]
        case "clitic":
            return [word(text.replace(" ", "").lower())]
    if _is_compound(parts := text.split("-")):
        return [classify(part) for part in parts]
    return [classify(text)]


def _is_compound(parts: list[str]) -> bool:
    """Tell "one-way" and "5-day" from "ORD-12", "x-y" and "--force"."""
    if len(parts) < 2 or all(len(part) < 2 for part in parts):
        return False
    counted = parts[0].isdecimal() and parts[1].islower() and len(parts[1]) > 2
    return all(part.isalpha() for part in parts[counted:])


def word(text: str) -> Term:
    """Make a token of an ordinary word."""
    return Term(text, text.lower())


def classify(text: str) -> Term:
    """Make a word, a number or an identifier of one unspaced run of characters."""
    if text.isalpha() and (text.islower() or not _LOWER_CAMEL.match(text)):
        return word(text)
    if _NUMBER.fullmatch(text):
        return Term(text, text, TermKind.NUMBER)
    # "ua123" is "UA123" typed lazily, but the case of a path, flag or hash is part of it.
    is_code = text[0].isalnum() and text.replace("-", "").rstrip("+#").isalnum()
    folds = (is_code and (text.isupper() or text.istitle())) or text.lower().endswith(".js")
    return Term(text, text.lower() if folds else text, TermKind.IDENTIFIER)
