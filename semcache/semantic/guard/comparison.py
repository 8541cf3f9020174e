"""Compare two readings: look for a veto, then for any reason to doubt."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from semcache.semantic.guard.language import Language, language
from semcache.semantic.guard.links import link_findings, partner_positions
from semcache.semantic.guard.order import order_findings, shuffle_vetoes
from semcache.semantic.guard.reading import Kind, Reading, Term
from semcache.semantic.guard.verdict import EQUIVALENT, Verdict, difference
from semcache.semantic.guard.vetoes import shown, term_vetoes

_OWNERS = frozenset({"mine", "yours"})
_NEAR_COPY_SHARE = 0.7
# Keyword queries are reordered freely, so only longer texts are checked for shuffling.
_SENTENCE_TERMS = 6
_LONG_SENTENCE_TERMS = 8


def compare_with_rules(a: Reading, b: Reading) -> Verdict:
    rules = language(a.language)
    left, right = _required(a, b), _required(b, a)
    left, right = _closed_up(left, right), _closed_up(right, left)
    doubt = None
    for finding in _findings(replace(a, terms=left), replace(b, terms=right), rules):
        if finding.level == "different":
            return finding
        doubt = doubt or finding
    if _are_near_copies(left, right, _SENTENCE_TERMS if doubt else _LONG_SENTENCE_TERMS):
        doubt = next(shuffle_vetoes(*_shared(left, right), rules), doubt)
    return doubt or next(_stance(a, b), EQUIVALENT)


def compare_without_rules(a: list[Term], b: list[Term]) -> Verdict:
    """Allow only case, spacing and punctuation to differ between two lists of tokens."""
    a, b = ([token for token in side if token.kind is not Kind.BREAK] for side in (a, b))
    rules = language("")
    if [token.key for token in a] == [token.key for token in b]:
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


def _findings(a: Reading, b: Reading, rules: Language) -> Iterator[Verdict]:
    left, right = a.terms, b.terms
    yield from term_vetoes(left, right, rules)
    yield from _tense(a, b)
    counts = Counter(term.key for term in left), Counter(term.key for term in right)
    if counts[0] != counts[1] or not left:
        extra = [
            [t for t in side if counts[0][t.key] != counts[1][t.key]] for side in (left, right)
        ]
        ours = [term for term in extra[0] if counts[0][term.key] > counts[1][term.key]]
        theirs = [term for term in extra[1] if counts[1][term.key] > counts[0][term.key]]
        detail = difference(shown(ours), shown(theirs)) if left or right else "no content words"
        yield Verdict("unsure", "words_differ", detail)
        left, right = _shared(left, right)
    yield from link_findings(left, right, rules)
    yield from link_findings(right, left, rules)
    yield from order_findings(left, right, rules, has_clause="clause" in a.marks | b.marks)
    yield from _spelling(left, right, rules, has_past="past" in a.marks | b.marks)


def _shared(a: list[Term], b: list[Term]) -> tuple[list[Term], list[Term]]:
    """Keep the terms that each text has once, among which roles can be compared."""
    ours, theirs = Counter(term.key for term in a), Counter(term.key for term in b)
    keys = {key for key, count in ours.items() if count == 1 == theirs[key]}
    return _keep(a, keys), _keep(b, keys)


def _are_near_copies(a: list[Term], b: list[Term], fewest_terms: int) -> bool:
    # Single characters are left out: in Chinese they are only parts of words.
    ours, theirs = (Counter(term.key for term in side if len(term.key) > 1) for side in (a, b))
    longest = max(ours.total(), theirs.total())
    return longest >= fewest_terms and (ours & theirs).total() >= _NEAR_COPY_SHARE * longest


def _required(reading: Reading, other: Reading) -> list[Term]:
    """Leave out optional terms, unless the other text needs the same word."""
    needed = {term.key for term in other.terms if not term.optional}
    result: list[Term] = []
    link = ""
    for term in reading.terms:
        if term.optional and term.key not in needed:
            link = term.link or link
            continue
        # A leading "details of" takes its link with it; "from all users" hands its link on.
        result.append(replace(term, link=link) if link and not term.link else term)
        link = ""
    return result


def _closed_up(terms: list[Term], others: list[Term]) -> list[Term]:
    """Join "hard coded" where the other text writes "hardcoded"."""
    closed = {term.text.lower(): term for term in others if term.kind is Kind.WORD}
    result: list[Term] = []
    for term in terms:
        last = result[-1] if result and not term.link else None
        if last and last.kind is term.kind is Kind.WORD and min(len(last.key), len(term.key)) > 2:
            whole = closed.get((last.text + term.text).lower())
            if whole:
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
            result.append(term if term.link == link else replace(term, link=link))
            link = ""
    return result


def _tense(a: Reading, b: Reading) -> Iterator[Verdict]:
    tenses = [reading.marks & {"past", "future"} for reading in (a, b)]
    if tenses[0] == tenses[1]:
        return
    detail = difference(*(" and ".join(f"the {name}" for name in sorted(t)) for t in tenses))
    if all(tenses) and tenses[0].isdisjoint(tenses[1]):
        yield Verdict("different", "time_differs", detail)
        return
    tenseless = b if tenses[0] else a
    is_dated = any(
        term.kind is Kind.TIME or (term.kind is Kind.NUMBER and len(term.key) == 4 and term.link)
        for term in a.terms + b.terms
    )
    # "Orders shipped" is as past as "orders that were shipped".
    has_participle = any(term.form == "ed" for term in tenseless.terms)
    implied = "past" in tenses[0] | tenses[1] and has_participle
    if not (is_dated or implied):
        yield Verdict("unsure", "time_differs", detail)


def _spelling(
    a: list[Term], b: list[Term], rules: Language, *, has_past: bool
) -> Iterator[Verdict]:
    """Find the differences that folding case and inflection hid."""
    for at, partner in enumerate(partner_positions(a, b)):
        ours, theirs = a[at], b[partner]
        if ours.kind is not Kind.WORD or (ours.text, ours.form) == (theirs.text, theirs.form):
            continue
        detail = difference(ours.text, theirs.text)
        if ours.text == theirs.text:  # a synonym's spelling hides its form
            detail = f"{ours.text} is inflected differently"
        forms = {ours.form, theirs.form}
        if ours.quoted and theirs.quoted:
            yield Verdict("different", "identifier_differs", detail)
        elif ours.text != theirs.text and ours.text.lower() == theirs.text.lower():
            labelled = _is_labelled(a, at, rules) or _is_labelled(b, partner, rules)
            if ours.named != theirs.named and (labelled or ours.key in rules.case_matters):
                yield Verdict("unsure", "case_differs", detail)
        elif len(forms) > 1 and ((ours.named and theirs.named) or forms == {"ed", "ing"}):
            yield Verdict("unsure", "words_differ", detail)
        elif len(forms) > 1 and "ed" in forms and at and partner and ours.link == theirs.link:
            # In the same place, "deals that ended" and "deals that end" differ only in tense.
            in_place = not ours.link and a[at - 1].key == b[partner - 1].key
            if ours.link == "that" or (in_place and not has_past):
                yield Verdict("unsure", "time_differs", detail)


def _is_labelled(terms: list[Term], at: int, rules: Language) -> bool:
    return (
        at > 0 and not terms[at].link and rules.key(terms[at - 1].text.lower()) in rules.code_labels
    )


def _stance(a: Reading, b: Reading) -> Iterator[Verdict]:
    """A text may leave out "my", "all" or "how", but not put another in its place."""
    said = [r.marks | {term.key for term in r.terms if term.optional} for r in (a, b)]
    for ours, theirs in (
        (said[0] - said[1], said[1] - said[0]),
        (said[1] - said[0], said[0] - said[1]),
    ):
        if ours & _OWNERS and theirs & {*_OWNERS, "all"}:
            yield Verdict("unsure", "words_differ", "they ask about different people's things")
        picks_out = "current ones" in ours or (
            "my ones" in ours and "howto" not in said[0] | said[1]
        )
        if picks_out and not (said[0] & said[1] & {"mine", "current"}):
            yield Verdict("unsure", "words_differ", "only one asks for some of the things")
        if "each" in ours and any(term.key == "count" for term in a.terms + b.terms):
            yield Verdict("unsure", "words_differ", "only one counts by group")
        if "howto" in ours and theirs & {"clause", "past", "what"}:
            yield Verdict("unsure", "words_differ", "only one asks how")
