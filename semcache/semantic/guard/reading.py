"""A text as the guard understands it: content terms and the links between them."""

from typing import Final

import msgspec


class Kind:
    """No Enum, whose members take five times as long to look up on Python 3.11."""

    WORD: Final = "word"
    NUMBER: Final = "number"
    IDENTIFIER: Final = "identifier"
    SYMBOL: Final = "symbol"
    UNIT: Final = "unit"
    TIME: Final = "time"
    NEGATION: Final = "negation"
    BREAK: Final = "break"  # punctuation; never a term


# Readings are remembered, and as work for the garbage collector they would stall an event loop.
class Term(msgspec.Struct, gc=False):
    """One token on its way through a reader, and in the end one content word."""

    text: str  # as it is shown and embedded
    key: str  # as it is compared
    kind: str = Kind.WORD
    named: bool = False  # capitalised in mid-sentence, quoted, or a listed name
    quoted: int = 0  # the number of its quotation, from 1
    optional: bool = False  # the other text may leave it out
    form: str = ""  # the inflection: "s", "ed" or "ing"
    link: str = ""  # the preposition or conjunction before it
    written: str = ""  # the words that a synonym or an abbreviation's full form replaced
    phrase: int = 0  # terms with no link or punctuation between them share this number
    tag: str = ""  # in Chinese, the part of speech of the word that it is in
    inside: bool = False  # in Chinese, it continues the word of the term before it

    def with_link(self, link: str) -> "Term":
        if link == self.link:
            return self
        traits = self.kind, self.named, self.quoted, self.optional, self.form
        place = self.phrase, self.tag, self.inside
        return Term(self.text, self.key, *traits, link, self.written, *place)


def is_time(term: Term) -> bool:
    is_year = len(term.key) == 4 and term.key.isdigit() and term.key[:2] in ("19", "20")
    return term.kind is Kind.TIME or is_year


class Person(msgspec.Struct, gc=False):
    """A pronoun that a reader dropped."""

    who: str  # one name for "I", "me" and "my"
    owns: frozenset[str] = frozenset()  # after a possessive, the terms of its phrase


class Reading(msgspec.Struct, gc=False):
    language: str  # "" where the guard has no rules
    terms: list[Term]
    rewritten: str
    marks: set[str] = set()  # what dropped words said: tense, quantity, mood
    people: list[Person] = []  # in the order of the text
    certain: bool = True  # False when nothing in the text shows its language
    key: str = ""  # see `Guard.key`
