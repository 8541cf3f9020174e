"""Read English: drop request frames, settle on one spelling for each word, find the terms."""

import unicodedata
from functools import cache
from itertools import pairwise

from semcache.semantic.guard.clauses import read_clause, read_small_words
from semcache.semantic.guard.fillers import drop_frames, mark_leading_name, quote_translated
from semcache.semantic.guard.grammar import assemble, is_function_word
from semcache.semantic.guard.inflection import base_form
from semcache.semantic.guard.language import Phrases, entries, language, spliced
from semcache.semantic.guard.owners import read_people
from semcache.semantic.guard.quantities import read_quantities
from semcache.semantic.guard.reading import Reading, Term, TermKind
from semcache.semantic.guard.tokens import classify, word

_EQUALS = ("is", "are", "in", "equals", "make")


class _EnglishTables:
    """The lookup tables that `read_english` needs, built once from en.toml."""

    def __init__(self) -> None:
        self.rules = rules = language("en")
        self.contractions = self._by_spelling("contractions")
        self.phrases = self._by_spelling("phrases")
        self.capitals = {row[1]: row[0] for row in rules.rows("capitals")}
        self.bounds = self._by_spelling("bounds")
        self.compounds = Phrases(
            (f"{entry}{ending}".split(), entry)
            for entry in rules.words("compounds")
            for ending in ("", "s")
        )
        self.synonyms = self._by_stem("synonyms", "units")
        self.late_synonyms = self._by_stem("late_synonyms")
        self.senses: dict[str, list[tuple[str, set[str]]]] = {}
        for line in rules.data["senses"].strip().splitlines():
            words, context = map(entries, line.split(":"))
            for entry in words:
                sense = words[0], set(map(rules.key, context))
                self.senses.setdefault(rules.key(entry), []).append(sense)
        self.time_modifiers = rules.words("time_modifiers")
        self.conversion_words = rules.keys("conversion_words")
        self.extremes = {word: row[0] for row in rules.rows("extremes") for word in row[1:]}
        self.measures = rules.keys("measures")
        self.implied = {rules.key(row[0]): rules.key(row[1]) for row in rules.rows("implies")}
        self.not_embedded = rules.words("not_embedded")
        self.periods = rules.times | rules.durations
        # Each pass runs only on a text that has one of its words.
        self.passes = [
            (frozenset(map(rules.key, self.time_modifiers)) | self.time_modifiers, _join_times),
            (frozenset(map(rules.key, self.extremes)), _read_extremes),
            (frozenset(rules.units), _read_conversion),
            (frozenset([rules.key("compare")]), _read_comparison),
            (frozenset(self.implied), _drop_implied),
            (frozenset(self.senses), _settle_senses),
        ]

    def _by_spelling(self, section: str) -> Phrases:
        """Map each phrase of a section, exactly as spelled, to the first of its group."""
        rows = self.rules.rows(section)
        return Phrases((entry.split(), row[0]) for row in rows for entry in row[1:])

    def _by_stem(self, *sections: str) -> Phrases:
        """Map each phrase of these sections, in any inflection, to the first of its group."""
        rows = [row for section in sections for row in self.rules.rows(section)]
        key = self.rules.key
        return Phrases(([*map(key, entry.split())], row[0]) for row in rows for entry in row)


_tables = cache(_EnglishTables)


def read_english(tokens: list[Term]) -> Reading:
    """Reduce the tokens of an English text to its terms, links and marks.

    Each pass removes one way to say the same thing, and later passes rely on earlier ones.
    """
    tables = _tables()
    rules = tables.rules
    marks: set[str] = set()
    mark_leading_name(tokens, marks)
    tokens = _replace(_settle_capitals(tokens), tables.contractions)
    tokens = _join_compounds(quote_translated(tokens))
    tokens = read_quantities(drop_frames(tokens, marks))
    tokens = _replace(_read_bounds(tokens), tables.phrases)
    _stem(tokens)
    tokens = _replace(tokens, tables.synonyms, stemmed=True)
    keys = {token.key for token in tokens}
    for words, rewrite in tables.passes:
        if not words.isdisjoint(keys):
            tokens = rewrite(tokens)
            keys = {token.key for token in tokens}
    tokens = _replace(tokens, tables.late_synonyms, stemmed=True)
    rewritten = _embedded_text(tokens)
    terms = assemble(tokens, marks, rules)
    read_clause(terms, marks)
    read_small_words(tokens, marks, rules)
    return Reading(
        language="en",
        terms=_without_repeated_questions(terms),
        rewritten=rewritten,
        marks=marks,
        people=read_people(tokens, rules),
    )


def _stem(tokens: list[Term]) -> None:
    """Set each word's key to its stem, and note its inflection. Acronyms stay as they are."""
    stem = _tables().rules.stem
    for token in tokens:
        if token.kind is TermKind.WORD and not (token.named and token.text.isupper()):
            if not token.key.isascii() and token.text.istitle() and not token.quoted:
                token.text = _without_accents(token.text)  # Zürich is Zurich
                token.key = token.text.lower()
            token.key, form = stem(token.key)
            if form and not token.form:
                token.form = form


def _without_accents(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))


def _embedded_text(tokens: list[Term]) -> str:
    """Return the text to embed: the content words, each in its dictionary form."""
    tables = _tables()
    not_embedded, vocabulary = tables.not_embedded, tables.rules.vocabulary
    words = []
    for token in tokens:
        if token.optional or token.kind is TermKind.BREAK:
            continue
        if token.named:
            words.append(token.text)
        elif (spelling := token.text.lower()) not in not_embedded:
            if token.form:
                words.append(
                    vocabulary.get(token.key) or base_form(spelling, token.key, token.form)
                )
            else:
                words.append(token.text)
    return " ".join(words)


def _settle_capitals(tokens: list[Term]) -> list[Term]:
    """Decide what capitals mean: "US" and "vitamin A" are names, a title's "Of" is not."""
    tables = _tables()
    # Lower-case words have nothing to settle, but for the letter "a".
    unsettled = [
        at for at, token in enumerate(tokens) if token.text != token.key or token.key == "a"
    ]
    if not unsettled or (unsettled == [0] and tokens[0].text[1:].islower()):
        return tokens
    words = [token for token in tokens[1:] if token.kind is TermKind.WORD]
    long_words = [token for token in words if len(token.text) > 3]
    is_title = all(token.named for token in long_words) and (
        len(long_words) > 2 or (len(words) > 1 and all(token.named for token in words))
    )
    result: list[Term] = []
    for at, token in enumerate(tokens):
        if token.kind is not TermKind.WORD or token.quoted:
            result.append(token)
        elif token.text in tables.capitals:
            result += (Term(part, part, named=True) for part in tables.capitals[token.text].split())
        else:
            if token.key == "a":
                following = tokens[at + 1] if at + 1 < len(tokens) else None
                is_last = following is None or following.kind in (TermKind.BREAK, TermKind.SYMBOL)
                is_letter = following is not None and following.key in tables.rules.links
                token.named = (token.named and not is_title) or is_letter or is_last
            elif token.text.istitle() and (is_title or token.key in ("the", "of", "and")):
                token.named = token.named and not is_function_word(word(token.text), tables.rules)
            result.append(token)
    return result


def _replace(tokens: list[Term], table: Phrases, *, stemmed: bool = False) -> list[Term]:
    """Replace each phrase in the table with its standard form, as "NYC" with "new york city"."""
    # Quoted words are meant as written.
    found = table.find(["" if token.quoted else token.key.lower() for token in tokens])
    if not found:
        return tokens
    rules = _tables().rules
    changes = []
    for start, end, replacement in found:
        first = tokens[start]
        written = " ".join([token.written or token.text for token in tokens[start:end]])
        # A verb is inflected on its first word, "signed up", and a noun on its last.
        form = first.form or ("s" if tokens[end - 1].form == "s" else "")
        parts = []
        for part in replacement.strip("_").split():
            token = classify(part) if part.replace(".", "").isdigit() else word(part)
            if ":" in part:  # "noon"
                token.kind = TermKind.TIME
            token.written = written
            if stemmed:
                token.key, token.form = rules.stem(part)[0], form
            token.named = first.named and not is_function_word(token, rules)
            token.optional = first.optional
            parts.append(token)
        changes.append((start, end, parts))
    return spliced(tokens, changes)


def _join_compounds(tokens: list[Term]) -> list[Term]:
    """Make one term of "current account", whose words are neither filler nor synonyms."""
    found = _tables().compounds.find(["" if token.quoted else token.key for token in tokens])
    if not found:
        return tokens
    return spliced(tokens, [(start, end, [word(compound)]) for start, end, compound in found])


def _read_bounds(tokens: list[Term]) -> list[Term]:
    """Read "higher than" as "over" before an amount. Higher than K2 is not bigger than K2."""
    for at in range(len(tokens) - 2, 0, -1):
        if tokens[at].key == "than" and tokens[at + 1].kind is TermKind.NUMBER:
            tokens[at - 1 : at + 1] = _replace(tokens[at - 1 : at + 1], _tables().bounds)
    return tokens


def _read_comparison(tokens: list[Term]) -> list[Term]:
    """Read "compare tea and coffee" as "tea vs coffee"."""
    keys = ["" if token.named else token.key for token in tokens]
    verb = _tables().rules.key("compare")
    if verb not in keys:
        return tokens
    joints = [at for at, key in enumerate(keys) if key in ("and", "vs", "with", "to")]
    if len(joints) != 1 or joints[0] < keys.index(verb) + 2:
        return tokens
    tokens[joints[0]] = word("vs")
    return [token for token, key in zip(tokens, keys, strict=True) if key != verb]


def _settle_senses(tokens: list[Term]) -> list[Term]:
    """Read "terminate" as "cancel" in a text about a subscription."""
    tables = _tables()
    keys = {token.key for token in tokens}
    for token in tokens:
        for spelling, context in tables.senses.get(token.key, ()):
            if (token.text.isupper() or not token.named) and not context.isdisjoint(keys):
                token.written = token.written or token.text
                token.text, token.key = spelling, tables.rules.key(spelling)
                break
    return tokens


def _join_times(tokens: list[Term]) -> list[Term]:
    """Make one term of "next week", so that its halves can't be parted.

    "Last month" is on the calendar, while "the last month" and "past month" end today.
    """
    tables = _tables()
    rules = tables.rules
    result: list[Term] = []
    for token in tokens:
        is_period = token.kind is TermKind.TIME or token.key in tables.periods
        counted = (
            token.key in rules.durations and bool(result) and result[-1].kind is TermKind.NUMBER
        )
        start = len(result) - 1 - counted
        if is_period and start >= 0 and result[start].text.lower() in tables.time_modifiers:
            modifier = result[start].text.lower().replace("current", "this")
            has_article = start > 0 and result[start - 1].key == "the"
            if counted:
                modifier = modifier.replace("past", "last")
            elif modifier == "past" or (has_article and modifier != "this"):
                modifier = "past" if modifier in ("last", "past") else f"the {modifier}"
            parts = [modifier, *(count.key for count in result[start + 1 :])]
            text, key = " ".join([*parts, token.text]), " ".join([*parts, token.key])
            result[start:] = [Term(text, key, TermKind.TIME)]
        else:
            result.append(token)
    return result


def _read_extremes(tokens: list[Term]) -> list[Term]:
    """Read "largest" as "maximum" before a measure such as "budget", but not before "lake"."""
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
    numbers = [at for at, token in enumerate(tokens) if token.kind is TermKind.NUMBER]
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
        tokens[second - 1] = word("to")
        return [token for token in tokens if token.key not in tables.conversion_words]
    return tokens


def _without_repeated_questions(terms: list[Term]) -> list[Term]:
    """Keep one price of the two in "how much is the cost"."""
    rules = _tables().rules
    if len([term for term in terms if term.key in rules.questions]) < 2:
        return terms
    seen: set[str] = set()
    result = []
    for term in terms:
        if term.key in rules.questions and term.key in seen and not term.link:
            continue
        seen.add(term.key)
        result.append(term)
    return result
