"""Read English: drop request frames, settle on one spelling for each word, find the terms."""

from functools import cache
from itertools import pairwise, takewhile

from semcache.semantic.guard.grammar import assemble, is_function_word
from semcache.semantic.guard.inflection import base_form
from semcache.semantic.guard.language import Phrases, language
from semcache.semantic.guard.quantities import read_quantities
from semcache.semantic.guard.reading import Kind, Reading, Term
from semcache.semantic.guard.tokens import word

_EQUALS = ("is", "are", "in", "equals", "make")


class _Tables:
    def __init__(self) -> None:
        self.rules = rules = language("en")
        self.contractions = self._by_spelling("contractions")
        self.phrases = self._by_spelling("phrases")
        self.capitals = {row[1]: row[0] for row in rules.rows("capitals")}
        self.politeness = Phrases((entry.split(), "") for entry in rules.words("politeness"))
        self.openers = Phrases((entry.split(), "") for entry in rules.words("openers"))
        self.synonyms = self._by_stem("synonyms", "units")
        self.kindred = self._by_stem("kindred")
        self.request_verbs = rules.words("request_verbs")
        self.noun_heads = rules.keys("noun_heads")
        self.determiners = rules.words("determiners")
        self.time_modifiers = rules.words("time_modifiers")
        self.conversion_words = rules.keys("conversion_words")
        self.extremes = {word: row[0] for row in rules.rows("extremes") for word in row[1:]}
        self.measures = rules.keys("measures")
        self.implied = {rules.key(row[0]): rules.key(row[1]) for row in rules.rows("implies")}
        self.unspoken = rules.words("unspoken")
        self.periods = rules.times | rules.durations

    def _by_spelling(self, section: str) -> Phrases:
        rows = self.rules.rows(section)
        return Phrases((entry.split(), row[0]) for row in rows for entry in row[1:])

    def _by_stem(self, *sections: str) -> Phrases:
        rows = [row for section in sections for row in self.rules.rows(section)]
        key = self.rules.key
        return Phrases(([*map(key, entry.split())], row[0]) for row in rows for entry in row)


_tables = cache(_Tables)


def read_english(tokens: list[Term]) -> Reading:
    tables = _tables()
    rules = tables.rules
    tokens = _replace(_settle_capitals(tokens), tables.contractions)
    tokens = read_quantities(_drop_frames(_replace(tokens, tables.politeness)))
    tokens = _replace(tokens, tables.phrases)
    for token in tokens:
        _stem(token)
    tokens = _join_times(_replace(tokens, tables.synonyms, stemmed=True))
    tokens = _drop_implied(_read_conversion(_read_extremes(tokens)))
    rewritten = " ".join(_spoken(token) for token in tokens if _is_embedded(token))
    terms, marks = assemble(_replace(tokens, tables.kindred, stemmed=True), rules)
    _read_clause(terms, marks)
    _read_selection(tokens, marks)
    return Reading("en", _without_echoes(terms), rewritten, marks)


def _stem(token: Term) -> None:
    if token.kind is Kind.WORD and not (token.named and token.text.isupper()):
        token.key, token.form = _tables().rules.stem(token.key)


def _spoken(token: Term) -> str:
    if token.named or not token.form:
        return token.text
    listed = _tables().rules.vocabulary.get(token.key)
    return listed or base_form(token.text.lower(), token.key, token.form)


def _is_embedded(token: Term) -> bool:
    if token.kind is Kind.BREAK or token.optional:
        return False
    return token.named or token.text.lower() not in _tables().unspoken


def _settle_capitals(tokens: list[Term]) -> list[Term]:
    """Decide what capitals mean: "US" and "vitamin A" are names, a title's "Of" is not."""
    tables = _tables()
    words = [token for token in tokens[1:] if token.kind is Kind.WORD and len(token.text) > 3]
    is_title = len(words) > 2 and all(token.named for token in words)
    result: list[Term] = []
    for at, token in enumerate(tokens):
        if token.kind is not Kind.WORD or token.quoted:
            result.append(token)
        elif token.text in tables.capitals:
            result += (Term(part, part, named=True) for part in tables.capitals[token.text].split())
        else:
            if token.key == "a":
                following = tokens[at + 1] if at + 1 < len(tokens) else None
                is_last = following is None or following.kind in (Kind.BREAK, Kind.SYMBOL)
                is_letter = following is not None and following.key in tables.rules.links
                token.named = (token.named and not is_title) or is_letter or is_last
            elif token.text.istitle() and (is_title or token.key in ("the", "of", "and")):
                token.named = token.named and not is_function_word(word(token.text), tables.rules)
            result.append(token)
    return result


def _replace(tokens: list[Term], table: Phrases, *, stemmed: bool = False) -> list[Term]:
    # Quoted words are meant as written.
    keys = ["" if token.quoted else token.key.lower() for token in tokens]
    rules = _tables().rules
    result: list[Term] = []
    at = 0
    while at < len(tokens):
        length, replacement = table.match(keys, at)
        first = tokens[at]
        if not length:
            result.append(first)
        for part in replacement.strip("_").split():
            token = word(part)
            if stemmed:
                token.key, token.form = rules.key(part), first.form
            token.named = first.named and not is_function_word(token, rules)
            token.optional = first.optional
            result.append(token)
        at += length or 1
    return result


def _drop_frames(tokens: list[Term]) -> list[Term]:
    """Drop the "could you tell me" that opens a clause."""
    tables = _tables()
    keys = ["" if token.quoted else token.key for token in tokens] + [""]
    result: list[Term] = []
    at, opening = 0, True
    while at < len(tokens):
        token = tokens[at]
        length = tables.openers.match(keys, at)[0] if opening else 0
        if length and at + length < len(tokens):
            at += length
            continue
        if opening and keys[at] in tables.request_verbs and at + 1 < len(tokens):
            if keys[at + 1] in tables.determiners:
                at += 1
                continue
            # "Display settings" names a thing; "display orders" asks for one.
            token.optional = tables.rules.key(keys[at + 1]) not in tables.noun_heads
        opening = token.kind is Kind.BREAK
        result.append(token)
        at += 1
    return result


def _join_times(tokens: list[Term]) -> list[Term]:
    """Make one term of "next week", so that its halves can't be parted."""
    tables = _tables()
    rules = tables.rules
    result: list[Term] = []
    for token in tokens:
        is_period = token.kind is Kind.TIME or token.key in tables.periods
        counted = token.key in rules.durations and bool(result) and result[-1].kind is Kind.NUMBER
        start = len(result) - 1 - counted
        if is_period and start >= 0 and result[start].text.lower() in tables.time_modifiers:
            modifier = result[start].text.lower().replace("past", "last")
            parts = [modifier, *(count.key for count in result[start + 1 :])]
            text, key = " ".join([*parts, token.text]), " ".join([*parts, token.key])
            result[start:] = [Term(text, key, Kind.TIME)]
        else:
            result.append(token)
    return result


def _read_extremes(tokens: list[Term]) -> list[Term]:
    tables = _tables()
    for at, (token, following) in enumerate(pairwise(tokens)):
        if token.text in tables.extremes and following.key in tables.measures:
            tokens[at] = word(tables.extremes[token.text])
    return tokens


def _drop_implied(tokens: list[Term]) -> list[Term]:
    """Drop the "where" of "where is the nearest" and the "how much" of "how much does it cost"."""
    tables = _tables()
    implied = {tables.implied.get(token.key) for token in tokens}
    return [token for token in tokens if token.key not in implied or token.named]


def _read_conversion(tokens: list[Term]) -> list[Term]:
    """Read "how many feet are in 3 miles" and "convert 3 miles to feet" as "3 miles to feet"."""
    tables = _tables()
    units = [at for at, token in enumerate(tokens) if token.key in tables.rules.units]
    numbers = [at for at, token in enumerate(tokens) if token.kind is Kind.NUMBER]
    if len(units) != 2 or len(numbers) != 1:
        return tokens
    (first, second), amount = units, numbers[0]
    if first and tokens[first - 1].key == "count" and first < amount < second:
        between = tokens[first + 1 : amount]
        if all(token.text in _EQUALS for token in between):
            return [*tokens[: first - 1], *tokens[amount:], word("to"), tokens[first]]
    if amount < first < second - 1 and tokens[second - 1].key == "count":
        between = tokens[first + 1 : second - 1]
        if all(token.text in _EQUALS for token in between):
            return [*tokens[: first + 1], word("to"), *tokens[second:]]
    if amount < first and tokens[second - 1].key in ("to", "in"):
        return [token for token in tokens if token.key not in tables.conversion_words]
    return tokens


def _read_clause(terms: list[Term], marks: set[str]) -> None:
    """Note what the verbs say: the past tense of "who won", the agent of "owned by"."""
    # After its noun, "who" opens a relative clause and asks nothing.
    for at in reversed(range(1, len(terms) - 1)):
        if terms[at].key == "who" and not terms[at].link and not terms[at].named:
            terms[at + 1].link = terms[at + 1].link or "that"
            del terms[at]
    for before, term in pairwise(terms):
        if before.key == "who":
            marks.add("clause")
            if term.form == "ed" and not term.link:
                marks.add("past")
        if term.link == "by" and before.form == "ed" and term.kind is not Kind.TIME:
            term.link = "agent"


def _read_selection(tokens: list[Term], marks: set[str]) -> None:
    """Before a plural, "current" and "my" pick some things out, and are no longer filler."""
    for at, token in enumerate(tokens):
        if token.key in ("current", "my"):
            phrase = takewhile(_is_content, tokens[at + 1 : at + 4])
            if any(following.form == "s" and not following.named for following in phrase):
                marks.add(f"{token.key} ones")


def _is_content(token: Term) -> bool:
    return token.kind is Kind.WORD and not is_function_word(token, _tables().rules)


def _without_echoes(terms: list[Term]) -> list[Term]:
    """Keep one price of the two in "how much is the cost"."""
    rules = _tables().rules
    seen: set[str] = set()
    result = []
    for term in terms:
        if term.key in rules.questions and term.key in seen and not term.link:
            continue
        seen.add(term.key)
        result.append(term)
    return result
