"""Compare two readings: look for a veto, then for any reason to doubt."""

from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse

from msgspec.structs import replace

from semcache.semantic.guard.attachment import attachment_findings
from semcache.semantic.guard.dropped_words import dropped_word_findings, tense_findings
from semcache.semantic.guard.keywords import keyword_findings
from semcache.semantic.guard.language import Language, language, listed
from semcache.semantic.guard.links import link_findings, partner_positions
from semcache.semantic.guard.order import order_findings
from semcache.semantic.guard.owners import owner_findings
from semcache.semantic.guard.reading import Kind, Reading, Term
from semcache.semantic.guard.verdict import EQUIVALENT, Verdict, difference
from semcache.semantic.guard.vetoes import is_loose_rewording, shown, term_vetoes
from semcache.semantic.guard.word_forms import form_findings, leftover_findings

_NEAR_COPY_SHARE = 0.7
# Keyword queries are reordered freely, so only longer texts are checked for shuffling.
_SENTENCE_TERMS = 6


def key_of(reading: Reading) -> str:
    """The terms without all that two equivalent readings may differ in.

    That is their order, those that may be optional, and where words are cut: the letters are
    pooled, less those that a stem may lose or change.
    """
    droppable = language(reading.language).droppable
    keys = [term.key for term in reading.terms if not (term.optional or term.key in droppable)]
    letters = "".join(filter(str.isalpha, keys)).replace("e", "").replace("s", "").replace("y", "i")
    return " ".join(["".join(sorted(letters)), *sorted(filterfalse(str.isalpha, keys))])


def compare_with_rules(a: Reading, b: Reading, keywords: bool) -> Verdict:
    """Return the first veto, or else the first doubt."""
    doubts = []
    for finding in _findings(a, b, language(a.language), keywords):
        if finding.level == "different":
            return finding
        doubts.append(finding)
    if not doubts:
        return EQUIVALENT
    reasons = frozenset(doubt.reason for doubt in doubts)
    return Verdict("unsure", doubts[0].reason, doubts[0].detail, reasons)


def compare_without_rules(a: list[Term], b: list[Term], keywords: bool) -> Verdict:
    """Allow only case, spacing and punctuation to differ between two lists of tokens."""
    pauses = _pauses(a), _pauses(b)
    a, b = ([token for token in side if token.kind is not Kind.BREAK] for side in (a, b))
    rules = language("")
    keys = [token.key for token in a], [token.key for token in b]
    if keywords and keys[0] != keys[1] and sorted(keys[0]) == sorted(keys[1]):
        if doubt := next(keyword_findings(a, b, rules), None):
            return doubt
        b, keys = [b[at] for at in partner_positions(a, b)], (keys[0], keys[0])
    if keys[0] == keys[1]:
        if pauses[0] != pauses[1]:
            return Verdict("unsure", "scope_differs", "a comma may change what is negated")
        for ours, theirs in zip(a, b, strict=True):
            # MB is not Mb, and US is not us.
            is_short_form = len(ours.text) < 4 and ours.text[1:] != theirs.text[1:]
            if ours.text != theirs.text and (is_short_form or (ours.quoted and theirs.quoted)):
                return Verdict("unsure", "case_differs", difference(ours.text, theirs.text))
        return EQUIVALENT
    # A capital doesn't mark a name in German, so names are not vetoed.
    vetoes = (veto for veto in term_vetoes(a, b, rules) if veto.reason != "name_differs")
    no_rules = Verdict("unsure", "no_rules", "the wording differs in a language without rules")
    return next(vetoes, no_rules)


def _pauses(tokens: list[Term]) -> list[tuple[str, str]]:
    """The words around each break that may cut a negation off: "no, quiero" is not "no quiero"."""
    negations = listed("negations")
    return [
        (before.key, after.key)
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if token.kind is Kind.BREAK
        # Past Cyrillic, the list has no script's negations.
        and (before.key in negations or after.key in negations or before.key >= "\u0530")
    ]


def _findings(a: Reading, b: Reading, rules: Language, keywords: bool) -> Iterator[Verdict]:
    """In a fragment, the doubts that a verifier is blind to come before a change of words."""
    left, right = _required(a, b, rules), _required(b, a, rules)
    if len(left) != len(right):
        left, right = _closed_up(left, right, rules), _closed_up(right, left, rules)
    ours, theirs = [term.key for term in left], [term.key for term in right]
    is_reworded = ours != theirs and sorted(ours) != sorted(theirs)
    is_loose = is_reworded and is_loose_rewording(left, right)
    if is_reworded:
        yield from term_vetoes(left, right, rules, is_loose=is_loose)
    yield from tense_findings(a, b, is_loose=is_loose)
    if not is_reworded:
        yield from owner_findings(a, b)
    is_sentence = _are_near_copies(ours, theirs)
    if not is_sentence:
        yield from dropped_word_findings(a, b, rules)
    if not left and not right:
        yield Verdict("unsure", "words_differ", "no content words")
    if is_reworded:
        counts = Counter(ours), Counter(theirs)
        extra = [
            [term for term in side if own[term.key] > other.get(term.key, 0)]
            for side, own, other in ((left, *counts), (right, *counts[::-1]))
        ]
        if not is_sentence:
            yield from leftover_findings(extra[0], extra[1], rules)
        yield Verdict("unsure", "words_differ", difference(*map(shown, extra)))
        # Roles can be compared among the terms that each text has once.
        shared = {key for key, count in counts[0].items() if count == 1 == counts[1].get(key)}
        left, right = _keep(left, shared), _keep(right, shared)

    partners = list(range(len(left))) if ours == theirs else partner_positions(left, right)
    is_reordered = partners != sorted(partners)
    marks = a.marks | b.marks
    if is_reordered or [term.link for term in left] != [term.link for term in right]:
        inverse = sorted(range(len(partners)), key=partners.__getitem__)
        yield from link_findings(left, right, partners, inverse, rules, is_reworded=is_reworded)
        yield from link_findings(right, left, inverse, partners, rules, is_reworded=is_reworded)
        if is_reordered and keywords:
            yield from keyword_findings(left, right, rules)
        elif is_reordered:
            yield from order_findings(
                left, right, rules, marks, is_sentence=is_sentence, is_loose=is_loose
            )
        if not keywords and (is_sentence or not is_reworded):
            yield from attachment_findings(left, right, partners, rules, is_sentence=is_sentence)
    yield from form_findings(left, right, partners, rules, has_past="past" in marks)
    if is_sentence:
        yield from dropped_word_findings(a, b, rules)


def _are_near_copies(a: list[str], b: list[str]) -> bool:
    if max(len(a), len(b)) < _SENTENCE_TERMS:
        return False
    # Single characters are left out: in Chinese they are only parts of words.
    ours, theirs = ({key for key in side if len(key) > 1} for side in (a, b))
    longest = max(len(ours), len(theirs))
    return longest >= _SENTENCE_TERMS and len(ours & theirs) >= _NEAR_COPY_SHARE * longest


def _required(reading: Reading, other: Reading, rules: Language) -> list[Term]:
    """Leave out optional terms, unless the other text needs the same word or has its opposite."""
    if not [term for term in reading.terms if term.optional]:
        return reading.terms
    needed = {term.key for term in other.terms if not term.optional}
    contrasts = {group for key in needed for group in rules.contrasts.get(key, ())}
    result: list[Term] = []
    link = ""
    for term in reading.terms:
        is_spare = term.optional and term.key not in needed
        if is_spare and contrasts.isdisjoint(rules.contrasts.get(term.key, ())):
            link = term.link or link
            continue
        # In "from all users" the link passes to the next term.
        result.append(term.with_link(term.link or link))
        link = ""
    return result


def _closed_up(terms: list[Term], others: list[Term], rules: Language) -> list[Term]:
    """Join "hard coded" where the other text writes "hardcoded", but not "green house"."""
    closed = {term.text.lower(): term for term in others if len(term.text) > 5}
    result: list[Term] = []
    for term in terms:
        last = result[-1] if result and not term.link else None
        if last and last.kind is term.kind is Kind.WORD and min(len(last.key), len(term.key)) > 2:
            whole = closed.get((last.text + term.text).lower())
            if whole and whole.kind is Kind.WORD and last.key not in rules.adjectives:
                result[-1] = replace(last, text=whole.text, key=whole.key, form=whole.form)
                continue
        result.append(term)
    return result


def _keep(terms: list[Term], keys: set[str]) -> list[Term]:
    """Keep some terms. The first kept term of a phrase takes over the phrase's link."""
    result: list[Term] = []
    link = ""
    for term in terms:
        link = term.link or link
        if term.key in keys:
            result.append(term.with_link(link))
            link = ""
    return result
