"""A text as the guard understands it: terms, links and marks.

Take "Could you show me the flights that were delayed in Oslo?":

- Its terms are the content words: "flights", "delayed" and "Oslo". They are compared by key, which
  is the same for inflections and synonyms.
- A link is the preposition or conjunction before a term, which shows its role. Oslo's is "in".
- Its marks record what the dropped words said, such as "past" for "were".
- Its frame, "could you show me", only says that it is a request, and is dropped.
"""

from typing import Final

import msgspec
from msgspec.structs import replace


class TermKind:
    """The kinds of token. This is no Enum, whose members are slow to look up on Python 3.11."""

    WORD: Final = "word"
    NUMBER: Final = "number"
    IDENTIFIER: Final = "identifier"
    SYMBOL: Final = "symbol"
    UNIT: Final = "unit"
    TIME: Final = "time"
    NEGATION: Final = "negation"
    BREAK: Final = "break"  # punctuation; never a term


# Many readings are cached. With gc=False they don't lengthen the garbage collector's pauses.
class Term(msgspec.Struct, gc=False):
    """A token while a text is being read, and a content word once it has been."""

    text: str  # as it is shown and embedded
    key: str  # as it is compared
    kind: str = TermKind.WORD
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
        """Return this term with another link. Cached readings share it, so it is not changed."""
        if link == self.link:
            return self
        return replace(self, link=link)


def is_time(term: Term) -> bool:
    """Return True for a time, a date or a number that looks like a year."""
    is_year = len(term.key) == 4 and term.key.isdigit() and term.key[:2] in ("19", "20")
    return term.kind is TermKind.TIME or is_year


class Person(msgspec.Struct, gc=False):
    """A pronoun that was dropped from a text, such as the "my" of "my open tasks"."""

    who: str  # one name for "I", "me" and "my"
    owns: frozenset[str] = frozenset()  # after a possessive, the terms of its phrase


class Reading(msgspec.Struct, gc=False):
    """All that the guard keeps of one text."""

    language: str  # "" where the guard has no rules
    terms: list[Term]
    rewritten: str  # the text to embed
    marks: set[str] = set()  # what dropped words said: tense, quantity, mood
    people: list[Person] = []  # in the order of the text
    certain: bool = True  # False when nothing in the text shows its language
    key: str = ""  # equal for all readings that may be equivalent; see `Guard.key`
