"""Check that words which both texts have belong to the same nouns, verbs and items of a list.

Without a parser that can't be known, so a word may only move where nothing else could claim it.
"""

from collections.abc import Iterator
from itertools import accumulate, takewhile

from semcache.reasons import Reason
from semcache.semantic.guard.grammar import COMMA
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Term, TermKind, is_time
from semcache.semantic.guard.verdict import Verdict, veto

_LONGEST_PHRASE = 6


def attachment_findings(
    a: list[Term], b: list[Term], partners: list[int], rules: LanguageRules, *, is_sentence: bool
) -> Iterator[Verdict]:
    """Yield a finding for each word that modifies something else in the other text.

    Both lists hold the same terms, and `partners` gives each of a's its place in b.
    """
    inverse = sorted(range(len(partners)), key=partners.__getitem__)
    for ours, theirs, places in ((a, b, partners), (b, a, inverse)):
        if _joins_items(ours, theirs, places, rules):
            yield Verdict("unsure", "roles_differ", "a word belongs to another item of a list")
        for at, term in enumerate(ours):
            if _describes_another(ours, at, theirs, places[at], rules):
                # In a long sentence that is otherwise kept, the move is no accident.
                reason: Reason = "roles_differ" if is_sentence else "order_differs"
                yield veto(reason, f"{term.text} describes something else", is_sure=is_sentence)
            elif _ranks_another(ours, at, theirs, places[at], rules):
                yield Verdict("unsure", "order_differs", f"{term.text} may describe something else")
            elif _leaves_its_host(ours, at, theirs, places, rules):
                yield Verdict("unsure", "order_differs", f"{term.text} belongs to something else")


def _joins_items(a: list[Term], b: list[Term], partners: list[int], rules: LanguageRules) -> bool:
    """Return True if b has words together that an "and" or "or" keeps apart in a.

    Examples: "users and groups" / "user groups" and "tickets opened by Ann and closed" / "tickets
    opened and closed by Ann".
    """
    ours = list(accumulate(term.link in rules.coordinators for term in a))
    if not any(ours) or any(term.key in rules.symmetric for term in a):
        return False
    theirs = list(accumulate(t.link == COMMA or t.link in rules.coordinators for t in b))
    pairs = {(theirs[partner], item) for item, partner in zip(ours, partners, strict=True)}
    return len(pairs) > len(dict(pairs))


def _describes_another(
    a: list[Term], at: int, b: list[Term], partner: int, rules: LanguageRules
) -> bool:
    """Return True if the term at `at` stands before different nouns in the two texts.

    Example: "old photos of cars" / "photos of old cars".
    """
    term = a[at]
    if term.named or b[partner].named or term.key in rules.actions or not term.key.isascii():
        return False
    if term.kind not in (TermKind.WORD, TermKind.NUMBER) or term.key in rules.questions:
        return False
    ours, theirs = (
        {word.key for word in _rest_of_phrase(terms, place, "'s", "or")}
        for terms, place in ((a, at), (b, partner))
    )
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _ranks_another(
    a: list[Term], at: int, b: list[Term], partner: int, rules: LanguageRules
) -> bool:
    """Return True if a superlative or a predicate applies to different nouns in the two texts.

    Examples: "the largest state's capital" / "the largest state capital" and "which customer's
    order is late" / "the order of the late customer".
    """
    term = a[at]
    is_superlative = term.text.endswith("est") or term.key in rules.selectors
    ours, theirs = _rest_of_phrase(a, at), _rest_of_phrase(b, partner)
    if term.kind is TermKind.NEGATION or term.named or not theirs or not term.key.isascii():
        return False
    if ours:
        return is_superlative and _head(ours, rules) != _head(theirs, rules)
    if not at or not (is_superlative or term.link in ("be", "that")):
        return False
    start = int(at > 1 and a[0].key in rules.questions)
    following = a[start + 1 : min(at, _LONGEST_PHRASE)]
    subject = [a[start], *takewhile(lambda word: word.link in ("", "'s"), following)]
    return _head(subject, rules) != _head(theirs, rules)


def _rest_of_phrase(terms: list[Term], at: int, *joints: str) -> list[Term]:
    """Return the terms after `at` up to the next link that is not in `joints`, less any times."""
    following = terms[at + 1 : at + _LONGEST_PHRASE]
    phrase = takewhile(lambda term: not term.link or term.link in joints, following)
    return [term for term in phrase if term.kind is not TermKind.TIME]


def _head(phrase: list[Term], rules: LanguageRules) -> str:
    """Return a phrase's last common word, such as the hotels of "Rome hotels" and "hotels Rome"."""
    common = [
        t
        for t in phrase
        if t.kind is TermKind.WORD and not t.named and t.key not in rules.technical
    ]
    return (common or phrase)[-1].key


def _leaves_its_host(
    a: list[Term], at: int, b: list[Term], partners: list[int], rules: LanguageRules
) -> bool:
    """Return True if a time or a prepositional phrase follows its verb or noun in only one text.

    Example: "customers with orders in Paris" / "customers in Paris with orders".
    """
    term, partner = a[at], b[partners[at]]
    unbound = ("", COMMA, "be", "that", "'s", "per", *rules.coordinators)
    if not (is_time(term) or (term.link not in unbound and partner.link not in unbound)):
        return False
    opening = next((n for n, other in enumerate(b[:_LONGEST_PHRASE]) if other.link == COMMA), 0)
    if b[0].link and partners[at] < opening:  # "in March, ..." is about all that follows
        return False
    earlier = range(max(at - _LONGEST_PHRASE, 1), at)
    linked = {a[before].phrase for before in earlier if a[before].link not in unbound}
    for before in earlier:
        host = a[before]
        if partners[before] < partners[at] or host.kind is not TermKind.WORD or host.named:
            continue
        if partner.named and b[partners[before]].phrase == partner.phrase:
            continue  # "in the county of Kent" is "in Kent county"
        if host.form or (host.phrase in linked and partners[at] > 0 and host.key.isascii()):
            return True
    return False
