"""Drop the English filler around a request, but keep the same words where they are content.

"Could you show me the invoices, please" is "invoices", but "thank you cards" keeps every word.
"""

from functools import cache

from semcache.semantic.guard.grammar import ESSENTIAL, LEADING
from semcache.semantic.guard.language import Phrases, language
from semcache.semantic.guard.reading import Term, TermKind

_TARGET_LINKS = ("to", "in", "into", "from")


class _FillerTables:
    """The lists of filler, and of the words that show it to be content, built once from en.toml."""

    def __init__(self) -> None:
        self.rules = rules = language("en")
        self.politeness = self._phrases("politeness")
        self.openers = self._phrases("openers")
        self.asides = self._phrases("asides")
        self.courtesies = self._phrases("politeness", "asides")
        self.request_verbs = rules.words("request_verbs")
        self.small_words = rules.words("optional") | {"how"}
        self.noun_heads = rules.keys("noun_heads")
        self.doubtful_openers = rules.words("doubtful_openers")
        self.after_common_openers = {
            opener: set(map(rules.key, words))
            for opener, *words in rules.rows("after_common_openers")
        }
        self.modifiers = rules.adjectives | rules.qualifiers | rules.optional | rules.times
        self.before_names = rules.words("before_names")
        self.determiners = rules.words("determiners")
        self.clause_starts = self.request_verbs | rules.words("clause_starts")
        numbers = {word for row in rules.rows("cardinals") for word in row}
        self.never_nouns = self.clause_starts | rules.function_words | rules.politeness | numbers

    def _phrases(self, *sections: str) -> Phrases:
        return Phrases((entry.split(), "") for name in sections for entry in self.rules.words(name))


_tables = cache(_FillerTables)


def quote_translated(tokens: list[Term]) -> list[Term]:
    """Treat the words to be translated as quoted, as in "translate thank you to French"."""
    keys = [token.key for token in tokens]
    if "translate" not in keys and "say" not in keys:
        return tokens
    start = next(at + 1 for at, key in enumerate(keys) if key in ("translate", "say"))
    rules = _tables().rules
    for end in range(start + 1, len(keys) - 1):
        if keys[end] in _TARGET_LINKS and rules.key(keys[end + 1]) in rules.targets:
            for token in tokens[start:end]:
                if token.kind is TermKind.WORD:
                    token.text, token.quoted, token.named = token.key, True, True
            break
    return tokens


def drop_frames(tokens: list[Term], marks: set[str]) -> list[Term]:
    """Drop "please", and the "could you tell me" that opens a clause."""
    tables = _tables()
    first = tokens[0] if tokens else None
    keys = ["" if token.quoted else token.key for token in tokens]
    if tables.courtesies.find(keys):
        tokens = _drop_politeness(tokens, keys)
        keys = ["" if token.quoted else token.key for token in tokens]
    result: list[Term] = []
    start, opening, last = 0, True, len(tokens) - 1
    for at, token in enumerate(tokens):
        if opening:
            if at < start:
                continue
            length = tables.openers.match(keys, at)[0]
            if length and at + length <= last and not _opens_title(tokens, at):
                _mark_opener(tokens, at, length, token is first, marks)
                start = at + length
                continue
            if keys[at] in tables.request_verbs and at < last and not _opens_title(tokens, at):
                _mark_opener(tokens, at, 1, token is first, marks)
                if keys[at + 1] != "how":
                    marks.add("command")
                if keys[at + 1] in tables.determiners:
                    continue
                # "Display settings" and "GET users" name things; "display orders" asks for one.
                is_noun = tables.rules.key(keys[at + 1]) in tables.noun_heads
                token.optional = not (is_noun or token.text.isupper())
        opening = token.kind is TermKind.BREAK
        result.append(token)
    return result


def mark_leading_name(tokens: list[Term], marks: set[str]) -> None:
    """Note a small first word that may be part of a name, as in "All Saints" and "Will Smith"."""
    tables = _tables()
    if len(tokens) < 2 or tokens[0].key in tables.before_names or not _opens_title(tokens, 0):
        return
    if tokens[0].key in tables.rules.function_words or tokens[0].key in tables.small_words:
        marks.add(f"{ESSENTIAL}'{tokens[0].text} {tokens[1].text}'")


def _mark_opener(tokens: list[Term], at: int, length: int, is_first: bool, marks: set[str]) -> None:
    """Note that the text is a request, and whether its first word might be content after all."""
    tables = _tables()
    rules, following = tables.rules, tokens[at + length]
    marks.add("request")
    opener = " ".join(token.key for token in tokens[at : at + length])
    if not is_first or following.kind is not TermKind.WORD or following.key in tables.never_nouns:
        return
    key = rules.key(following.key)
    if opener in tables.doubtful_openers:
        if opener == "hello" or not (following.named or key in tables.modifiers):
            marks.add(LEADING + opener)
    elif key in tables.after_common_openers.get(opener, ()):
        marks.add(LEADING + opener)


def _drop_politeness(tokens: list[Term], keys: list[str]) -> list[Term]:
    """Drop "please" and "thanks" wherever they are neither a name nor the topic."""
    tables = _tables()
    result: list[Term] = []
    at = 0
    while at < len(tokens):
        length = max(tables.politeness.match(keys, at)[0], _aside(tokens, keys, at))
        # "Love Actually" and "the meaning of please"
        is_content = bool(result) and (
            (tokens[at].named and tokens[at].text.istitle() and result[-1].kind is TermKind.WORD)
            or (result[-1].key in ("of", "word") and at + length == len(tokens))
            or tables.rules.key(result[-1].key) in tables.rules.mentions
        )
        if length and not is_content and not _opens_title(tokens, at):
            at += length
        else:
            result.append(tokens[at])
            at += 1
    return result


def _aside(tokens: list[Term], keys: list[str], at: int) -> int:
    """Return the length of a "thank you" or "well" at `at` if it ends its clause, or else 0."""
    tables = _tables()
    length = tables.asides.match(keys, at)[0]
    end = at + length
    if not length or end == len(tokens):
        return length
    ends_clause = tokens[end].kind is TermKind.BREAK or tables.politeness.match(keys, end)[0]
    return length if ends_clause or (not at and keys[end] in tables.clause_starts) else 0


def _opens_title(tokens: list[Term], at: int) -> bool:
    """Return True if a word that is often filler starts a name, as two capitals in a row show.

    "Search Console" and "Tell Me Why" do, unlike "hey, Paris weather" and "Show me Paris".
    """
    if at + 1 == len(tokens) or not tokens[at].text[:1].isupper():
        return False
    second = tokens[at + 1]
    return second.kind is TermKind.WORD and second.text[:1].isupper() and second.text != "I"
