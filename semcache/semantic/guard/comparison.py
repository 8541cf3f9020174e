"""Compare two readings: run each family of rules, and make one verdict of their findings.

A finding is one rule's objection, which is either a veto or a doubt. With no findings, the texts
are equivalent.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse

from msgspec.structs import replace

from semcache.semantic.guard.attachment import attachment_findings
from semcache.semantic.guard.dropped_words import dropped_word_findings, tense_findings
from semcache.semantic.guard.keywords import keyword_findings
from semcache.semantic.guard.language import LanguageRules, language, listed
from semcache.semantic.guard.links import link_findings, partner_positions
from semcache.semantic.guard.order import order_findings
from semcache.semantic.guard.owners import owner_findings
from semcache.semantic.guard.reading import Reading, Term, TermKind
from semcache.semantic.guard.verdict import EQUIVALENT, Verdict, difference
from semcache.semantic.guard.vetoes import is_loose_rewording, shown, term_vetoes
from semcache.semantic.guard.word_forms import form_findings, leftover_findings

# Two long texts are near copies if they share this much of their terms.
_NEAR_COPY_SHARE = 0.7
# Keyword queries are reordered freely, so only longer texts are checked for shuffling.
_SENTENCE_TERMS = 6


def key_of(reading: Reading) -> str:
    """Return a summary of the terms that is equal for any two equivalent readings.

    It leaves out all that such readings may differ in: the order of terms, those that may be
    optional, and where words are cut. So it pools the letters of all words, less those that a stem
    may lose or change.
    """
    droppable = language(reading.language).droppable
    keys = [term.key for term in reading.terms if not (term.optional or term.key in droppable)]
    letters = "".join(filter(str.isalpha, keys)).replace("e", "").replace("s", "").replace("y", "i")
    return " ".join(["".join(sorted(letters)), *sorted(filterfalse(str.isalpha, keys))])


def compare_with_rules(a: Reading, b: Reading, keywords: bool) -> Verdict:
    """Compare two readings in one language. Return the first veto, or else the first doubt."""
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
    """Compare the tokens of two texts for whose language there are no rules.

    Only case, spacing and punctuation may differ, and with `keywords` also a harmless order.
    """
    has_same_pauses = _pauses(a) == _pauses(b)
    a, b = ([token for token in side if token.kind is not TermKind.BREAK] for side in (a, b))
    rules = language("")
    a_keys, b_keys = [token.key for token in a], [token.key for token in b]
    if keywords and a_keys != b_keys and sorted(a_keys) == sorted(b_keys):
        if doubt := next(keyword_findings(a, b, rules), None):
            return doubt
        b = [b[at] for at in partner_positions(a, b)]  # the order is harmless, so take a's
        b_keys = a_keys
    if a_keys == b_keys:
        if not has_same_pauses:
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
    """Return the words around each punctuation mark that may cut a negation off.

    Example: "no, quiero cancelar" / "no quiero cancelar".
    """
    negations = listed("negations")
    return [
        (before.key, after.key)
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if token.kind is TermKind.BREAK
        # The list has no negations for the scripts after Cyrillic, so there any break counts.
        and (before.key in negations or after.key in negations or before.key >= "\u0530")
    ]


def _findings(a: Reading, b: Reading, rules: LanguageRules, keywords: bool) -> Iterator[Verdict]:
    """Yield every objection to treating two readings as the same.

    The order matters, since the first doubt becomes the verdict's reason. For short texts, the
    doubts that a verifier can't see come before the plain "words_differ".
    """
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
        our_counts, their_counts = Counter(ours), Counter(theirs)
        our_extra = [term for term in left if our_counts[term.key] > their_counts.get(term.key, 0)]
        their_extra = [t for t in right if their_counts[t.key] > our_counts.get(t.key, 0)]
        if not is_sentence:
            yield from leftover_findings(our_extra, their_extra, rules)
        yield Verdict("unsure", "words_differ", difference(shown(our_extra), shown(their_extra)))
        # Roles can be compared among the terms that each text has once.
        shared = {key for key, count in our_counts.items() if count == 1 == their_counts.get(key)}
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
    """Return True for two sentences that share most of their terms.

    A rewording changes many words. Where few have changed, a move is more likely to be meant.
    """
    if max(len(a), len(b)) < _SENTENCE_TERMS:
        return False
    # Single characters are left out: in Chinese they are only parts of words.
    ours, theirs = ({key for key in side if len(key) > 1} for side in (a, b))
    longest = max(len(ours), len(theirs))
    return longest >= _SENTENCE_TERMS and len(ours & theirs) >= _NEAR_COPY_SHARE * longest


def _required(reading: Reading, other: Reading, rules: LanguageRules) -> list[Term]:
    """Return the terms without the optional ones, such as "all" and "current".

    An optional term stays if the other text needs the same word or has its opposite.
    """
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


def _closed_up(terms: list[Term], others: list[Term], rules: LanguageRules) -> list[Term]:
    """Join two terms that the other text writes as one word.

    Example: "hard coded paths" / "hardcoded paths". An adjective stays apart, as in "green house".
    """
    closed = {term.text.lower(): term for term in others if len(term.text) > 5}
    result: list[Term] = []
    for term in terms:
        last = result[-1] if result and not term.link else None
        if (
            last
            and last.kind is term.kind is TermKind.WORD
            and min(len(last.key), len(term.key)) > 2
        ):
            whole = closed.get((last.text + term.text).lower())
            if whole and whole.kind is TermKind.WORD and last.key not in rules.adjectives:
                result[-1] = replace(last, text=whole.text, key=whole.key, form=whole.form)
                continue
        result.append(term)
    return result


def _keep(terms: list[Term], keys: set[str]) -> list[Term]:
    """Keep the terms with these keys. A dropped term's link passes to the next one that is kept."""
    result: list[Term] = []
    link = ""
    for term in terms:
        link = term.link or link
        if term.key in keys:
            result.append(term.with_link(link))
            link = ""
    return result
