"""Read Chinese by longest match on listed words. Any other character is a term of its own."""

import re
from functools import cache

from semcache.semantic.guard.grammar import ASKS, ESSENTIAL, LEADING, assemble
from semcache.semantic.guard.language import Phrases, language
from semcache.semantic.guard.quantities import split_quantity
from semcache.semantic.guard.reading import Kind, Reading, Term
from semcache.semantic.guard.tokens import HAN

_HAN = re.compile(f"[{HAN}]")
_DIGITS = {character: value for value, character in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10_000}
_LONGEST_NUMERAL = 12


class _Tables:
    def __init__(self) -> None:
        self.rules = rules = language("zh")
        self.not_embedded = rules.words("not_embedded")
        self.openers = rules.words("openers")
        self.doubtful_openers = rules.words("doubtful_openers")
        self.particles = rules.words("final_particles")
        self.counters = rules.words("counters")
        self.date_parts = {word: row[0] for row in rules.rows("date_parts") for word in row}
        self.asking: dict[str, list[str]] = {}
        for kind, *words in rules.rows("asking"):
            for word in words:
                self.asking.setdefault(word, []).append(kind)
        listed = [
            *(rules.filler, rules.links, rules.marks, rules.negations, rules.times, rules.names),
            *(rules.optional, rules.questions, rules.actions, rules.contrasts, self.openers),
            rules.words("whole_words"),
        ]
        spellings = {word: word for words in listed for word in words}
        for row in rules.rows("units") + rules.rows("synonyms"):
            spellings |= dict.fromkeys(row, row[0])
        self.words = Phrases(
            (word if _HAN.search(word) else [word], as_) for word, as_ in spellings.items()
        )


_tables = cache(_Tables)


def read_chinese(tokens: list[Term]) -> Reading:
    tables = _tables()
    tokens = [part for token in tokens for part in _split_latin(token)]
    tokens = _fold_questions(_segment(tokens))
    marks = {ASKS + kind for token in tokens for kind in tables.asking.get(token.key, ())}
    if len(tokens) > 1 and tokens[0].key in tables.openers:
        marks.add("request")
        first, second = tokens[0].key, tokens[1].key
        is_unlisted = len(second) == 1 and second not in tables.openers and second not in _DIGITS
        if is_unlisted and first in tables.doubtful_openers:
            marks.add(LEADING + first)
    tokens = _dates(_numerals(_drop_frames(tokens)))
    embedded = [t for t in tokens if t.kind is not Kind.BREAK and t.text not in tables.not_embedded]
    rewritten = "".join(t.text if _HAN.search(t.text) else f" {t.text} " for t in embedded)
    terms = assemble(tokens, marks, tables.rules)
    # A lone 我 is filler when it is the subject: first in the text, or after the time.
    subject = next(
        (term for term in terms if term.kind is not Kind.TIME and not term.optional), None
    )
    if subject and subject.key == "我" and not subject.link:
        subject.optional = True
    if any(term.key in ("谁", "我") and not term.optional for term in terms):
        marks.add("clause")
    if "done" in marks and any(token.key == "有" for token in tokens):
        marks.add(f"{ESSENTIAL}有…了")  # "has got", where 有 alone is filler
    return Reading("zh", terms, " ".join(rewritten.split()), marks)


def _split_latin(token: Term) -> list[Term]:
    parts = split_quantity(token)
    return parts if parts[0].kind is Kind.NUMBER and token.text[-1:] not in "Bb" else [token]


def _segment(tokens: list[Term]) -> list[Term]:
    words = _tables().words
    keys = ["" if token.quoted else token.key for token in tokens]
    result: list[Term] = []
    at = 0
    while at < len(tokens):
        length, spelling = words.match(keys, at)
        if length > 2 and words.match(keys, at + length - 1)[0] > 1:
            # 怎么办理 is 怎么 and 办理, though 怎么办 is longer.
            shorter = words.match(keys[at : at + length - 1], 0)
            length, spelling = shorter if shorter[0] == length - 1 else (length, spelling)
        result += [Term(part, part) for part in spelling.split()] if length else [tokens[at]]
        at += length or 1
    return result


def _fold_questions(tokens: list[Term]) -> list[Term]:
    """Read 贵不贵 as a question about 贵, with no negation in it."""
    result: list[Term] = []
    for token in tokens:
        if len(result) > 1 and result[-1].key in ("不", "没") and token.key[:1] == result[-2].key:
            del result[-2:]
        result.append(token)
    return result


def _drop_frames(tokens: list[Term]) -> list[Term]:
    """Drop 请 and 吧 only at the edges of a clause: inside, they may be part of a word."""
    tables = _tables()
    result: list[Term] = []
    for token in [*tokens, Term("", "", Kind.BREAK)]:
        opening = not result or result[-1].kind is Kind.BREAK
        if token.kind is Kind.BREAK:
            _drop_particles(result)
        if not (opening and token.key in tables.openers and not token.quoted):
            result.append(token)
    return result[:-1]


def _drop_particles(clause: list[Term]) -> None:
    """Drop a clause's last particles. Those that leave a mark, as 了 and 吗 do, stay for now."""
    tables = _tables()
    marked = []
    while clause and not clause[-1].quoted:
        if clause[-1].key in tables.rules.marks:
            marked.append(clause.pop())
        elif clause[-1].key in tables.particles:
            clause.pop()
        else:
            break
    clause += reversed(marked)


def _numerals(tokens: list[Term]) -> list[Term]:
    result: list[Term] = []
    run = ""
    for token in [*tokens, Term("", "", Kind.BREAK)]:
        if (token.key in _DIGITS or token.key in _SCALES) and len(run) < _LONGEST_NUMERAL:
            run += token.key
            continue
        if run:
            digits = _digits(run)
            result.append(Term(digits, digits, Kind.NUMBER))
            run = ""
        is_counter = bool(result) and result[-1].kind is Kind.NUMBER
        if not (is_counter and token.key in _tables().counters):
            result.append(token)
    return result[:-1]


def _digits(numeral: str) -> str:
    if _SCALES.keys().isdisjoint(numeral):
        return "".join(str(_DIGITS[character]) for character in numeral)
    # 一百五 is 150 and 三四十 is a range; such forms stay as written.
    if re.search("[百千万][^零十百千万]$|[^零十百千万]{2}|^[百千万]", numeral):
        return numeral
    total = digit = 0
    for character in numeral:
        if character == "万":
            total, digit = (total + digit) * _SCALES[character], 0
        elif character in _SCALES:
            total, digit = total + (digit or 1) * _SCALES[character], 0
        else:
            digit = _DIGITS[character]
    return str(total + digit)


def _dates(tokens: list[Term]) -> list[Term]:
    """Make one term each of 3月 and 5号."""
    parts = _tables().date_parts
    result: list[Term] = []
    for token in tokens:
        if token.key in parts and result and result[-1].kind is Kind.NUMBER:
            in_date = len(result) > 1 and result[-2].key.endswith("月")
            if parts[token.key] != "日" or in_date:
                text = result[-1].key + parts[token.key]
                result[-1] = Term(text, text, Kind.TIME)
                continue
        result.append(token)
    return result
