"""Record as marks what English verbs and function words say, before those words are dropped."""

from itertools import pairwise, takewhile

from semcache.semantic.guard.grammar import ESSENTIAL, is_function_word
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Term, TermKind

_AUXILIARIES = frozenset({"is", "are", "was", "were", "do", "does", "did", "has", "have", "will"})
_BE = ("is", "are", "was", "were")
_PLACING = ("in", "on", "with", "at", "inside")
_UNIVERSAL = ("all", "every", "each")
_SMALL_WORDS = frozenset({*_BE, *_UNIVERSAL, "current", "what", "am"})
_INDEFINITE = frozenset({*_UNIVERSAL, "a", "an", "any", "some"})
_ARTICLES = {"a": "what is a", "an": "what is a", "the": "what is the"}


def read_clause(terms: list[Term], marks: set[str]) -> None:
    """Mark the past tense of "who won", and give the Ann of "owned by Ann" the link "agent"."""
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
        if term.link == "by" and before.form == "ed" and term.kind is not TermKind.TIME:
            term.link = "agent"


def read_small_words(tokens: list[Term], marks: set[str], rules: LanguageRules) -> None:
    """Add a mark for each filler word that means something where it stands.

    For example, the "is" that opens "is the shop open" makes it a yes-or-no question, and the "a"
    of "on a Monday" means any Monday.
    """
    words = ["" if token.named else token.text.lower() for token in tokens]
    start = next((at for at, token in enumerate(tokens) if token.kind is not TermKind.BREAK), None)
    if start is not None and words[start] in _AUXILIARIES:
        opener = tokens[start].written.lower()
        if not opener.startswith(("how", "w")) and words[start + 1 : start + 2] != ["there"]:
            marks.add("whether")
    if start is not None and words[start] in ("can", "should", "must"):
        marks.add("clause")
    for at, word in enumerate(words):
        if word in _INDEFINITE and at + 1 < len(tokens) and _is_period(tokens[at + 1], rules):
            marks.add(f"{ESSENTIAL}'{word} {tokens[at + 1].key}'")  # not the coming Wednesday
        if word not in _SMALL_WORDS:
            continue
        before = words[at - 1] if at else ""
        after = words[at + 1] if at + 1 < len(words) else ""
        if word in _BE and before in ("what", "who"):
            if after in _PLACING:
                marks.add("what is in")
            else:
                marks.update(("what is", _ARTICLES.get(after, "what is")))
        elif word == "what":  # "what uses Redis"
            if after and tokens[at + 1].form and rules.key(after) in rules.actions:
                marks.add("clause")
        elif word == "am":
            if "i" not in (before, after) and after:
                marks.add(f"{ESSENTIAL}'am'")  # "am flights"
        elif word in _UNIVERSAL:
            if at and _tests_everything(tokens[at - 1], marks, rules):
                marks.add("without exception")
        elif word == "current":
            # Before a plural it picks some things out.
            phrase = takewhile(lambda token: _is_content(token, rules), tokens[at + 1 : at + 4])
            if any(following.form == "s" and not following.named for following in phrase):
                marks.add("current ones")


def _tests_everything(before: Term, marks: set[str], rules: LanguageRules) -> bool:
    """Return True if the "all" after this token is a condition, and so can't be dropped.

    It is in "users with all roles" and "did all tests pass", but not in "names of all users".
    """
    if "whether" in marks or rules.links.get(before.text) == "with":
        return True
    return _is_content(before, rules) and not before.optional and before.key not in rules.questions


def _is_period(token: Term, rules: LanguageRules) -> bool:
    """Return True for a definite time or a length of time, such as "Monday" or "week"."""
    return token.key not in rules.vague_times and (
        token.kind is TermKind.TIME or token.key in rules.durations
    )


def _is_content(token: Term, rules: LanguageRules) -> bool:
    return token.kind is TermKind.WORD and not is_function_word(token, rules)
