"""Turn tokens into terms, in any language: function words become links and marks."""

from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Term, TermKind

COMMA = ","  # the link that any punctuation becomes
QUESTION = "question"  # the mark of a Chinese question

# The prefixes of marks, worded so that a verdict's detail can quote them.
STRANDED = "ends in "  # a preposition with no object, as in "what is it for"
ESSENTIAL = "has "  # something that the other text must have too
LEADING = "starts with "  # a dropped first word that may be content
MENTIONS = "is about the word "  # a word that is itself asked about
CHOOSES = "asks which "  # the noun after a Chinese "which"

_PREPOSITIONLESS = frozenset({COMMA, "be", "that", "and"})


def assemble(tokens: list[Term], marks: set[str], rules: LanguageRules) -> list[Term]:
    """Return the content words, each with its link and phrase number, and add to `marks`.

    For example, "flights from Oslo" gives "flights" with no link, and "Oslo" with the link "from".
    """
    terms: list[Term] = []
    pending: list[str] = []  # the links since the last term
    cut_off: list[int] = []  # the places of terms that punctuation parts from a negation
    phrase = 0
    for token in tokens:
        if token.kind is TermKind.WORD:
            word = token.text.lower()
            if (
                word in rules.function_words
                and not token.named
                and not (token.key in rules.people and _is_object(token, pending, terms, marks))
            ):
                if word in rules.marks:
                    marks.update(rules.marks[word])
                if word in rules.links:
                    pending.append(rules.links[word])
                continue
            if word in rules.negations:
                token.kind = TermKind.NEGATION
            elif token.key in rules.special:
                _set_kind(token, rules)
        elif token.kind is TermKind.BREAK:
            if terms and terms[-1].kind is TermKind.NEGATION and not pending:
                cut_off.append(len(terms))
            pending.append(COMMA)
            continue
        if pending:
            link, pending = _strongest(pending, rules), []
            if link and (terms or link not in _PREPOSITIONLESS):
                token.link = link
                phrase += 1
        token.phrase = phrase
        terms.append(token)
    # "No, cancel it" negates nothing.
    for at in cut_off:
        if at < len(terms):
            marks.add(f"{ESSENTIAL}a pause before '{terms[at].key}'")
        elif tokens[-1].kind is not TermKind.BREAK:
            marks.add(f"{ESSENTIAL}a pause after a negation")
    stranded = _strongest(pending, rules)
    if stranded not in rules.weak_links and stranded not in ("", COMMA):
        terms.append(Term(stranded, stranded, phrase=phrase))  # "who does Ann report to"
    elif stranded not in _PREPOSITIONLESS and stranded not in rules.never_stranded:
        marks.add(STRANDED + stranded)  # "what is it for"
    return terms


def is_function_word(token: Term, rules: LanguageRules) -> bool:
    """Return True for a word such as "the" or "of", unless it is part of a name."""
    return (
        token.text.lower() in rules.function_words
        and token.kind is TermKind.WORD
        and not token.named
    )


def _is_object(token: Term, pending: list[str], terms: list[Term], marks: set[str]) -> bool:
    """Return True if a pronoun is the object of a verb or preposition, and so is content.

    The "me" of "assigned to me" and "who follows me" is, unlike that of "book me a room".
    """
    after_verb = len(terms) > 1 or (bool(terms) and "clause" in marks)
    follows_verb = token.key in ("me", "us") and after_verb and not pending
    return follows_verb or not _PREPOSITIONLESS.issuperset(pending)


def _set_kind(token: Term, rules: LanguageRules) -> None:
    """Note that a listed word is a time, a unit, a name or optional."""
    if token.key in rules.times:
        token.kind = TermKind.TIME
    elif token.key in rules.units:
        token.kind = TermKind.UNIT
    elif token.key in rules.names:
        token.named = True
    elif token.key in rules.optional and not token.named:
        token.optional = True


def _strongest(links: list[str], rules: LanguageRules) -> str:
    """Pick the link that carries the meaning in a run such as "that are in"."""
    if len(links) < 2:
        return links[0] if links else ""
    strong = [link for link in links if link not in rules.weak_links and link != COMMA]
    if strong:
        return " ".join(dict.fromkeys(strong))
    prepositions = [link for link in links if link not in _PREPOSITIONLESS]
    if prepositions:
        return prepositions[-1]
    return next((link for link in ("and", "be", "that", COMMA) if link in links), "")
