"""Find the differences that were hidden by folding case, inflections and synonyms together."""

from collections.abc import Iterator

from semcache.reasons import Reason
from semcache.semantic.guard.grammar import COMMA
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.verdict import Verdict, difference


def form_findings(
    a: list[Term], b: list[Term], partners: list[int], rules: LanguageRules, *, has_past: bool
) -> Iterator[Verdict]:
    """Yield a finding for each pair of equal terms whose written forms may differ in meaning.

    Example: "the largest city" / "the largest cities". Both lists hold the same terms, and
    `partners` gives each of a's its place in b.
    """
    keys = {term.key for term in a}
    for at, partner in enumerate(partners):
        ours, theirs = a[at], b[partner]
        left, right = ours.written or ours.text, theirs.written or theirs.text
        if left == right and ours.form == theirs.form:  # a tool's synonyms keep only their form
            continue
        reason: Reason | None = None
        if ours.quoted and theirs.quoted and ours.kind is TermKind.WORD:
            yield Verdict("different", "identifier_differs", difference(left, right))
        elif ours.kind is TermKind.TIME or theirs.kind is TermKind.TIME:
            if ours.form != theirs.form:
                reason = "time_differs"  # on Monday, on Mondays
        elif _case_matters(ours, theirs, keys, rules) or _case_matters(theirs, ours, keys, rules):
            reason = "case_differs"
        elif ours.kind is not TermKind.WORD and theirs.kind is not TermKind.WORD:
            continue
        elif left.lower() == right.lower() and ours.form == theirs.form:
            is_label = _is_labelled(a, at, rules) or _is_labelled(b, partner, rules)
            if is_label and ours.named != theirs.named and not ours.written:
                reason = "case_differs"
        elif _is_another_word(ours, theirs, keys, rules):
            reason = "form_differs"
        elif ours.form != theirs.form:
            reason = _inflection(a, at, b, partner, rules, has_past)
        if reason:
            yield Verdict("unsure", reason, difference(left, right))
    if _quotations(a) != _quotations(b):
        yield Verdict("unsure", "form_differs", "they quote different words")


def leftover_findings(
    ours: list[Term], theirs: list[Term], rules: LanguageRules
) -> Iterator[Verdict]:
    """Yield a doubt for a small change of words that a verifier would take for no change.

    Example: "cheaper flights" / "cheapest flights". The arguments are the terms that only one text
    has.
    """
    if len(ours) == len(theirs) == 1 and _share_a_root(
        ours[0].text.lower(), theirs[0].text.lower()
    ):
        yield Verdict("unsure", "form_differs", difference(ours[0].text, theirs[0].text))
    elif not (ours and theirs):
        added = ours or theirs
        if all(term.key in rules.qualifiers or term.text in rules.function_words for term in added):
            yield Verdict("unsure", "scope_differs", difference(added[0].text, ""))


def _share_a_root(a: str, b: str) -> bool:
    """Return True for words such as "glasses" and "glass", or "cheaper" and "cheapest"."""
    short, long = sorted((a, b), key=len)
    return long in (f"{short}s", f"{short}es", f"{short}ing", f"{short[:-1]}st")


def _quotations(terms: list[Term]) -> list[str]:
    """Return the quoted words if there are several, since a search takes a phrase literally."""
    quoted = sorted(term.key for term in terms if term.quoted)
    return quoted if len(quoted) > 1 else []


def _case_matters(term: Term, other: Term, keys: set[str], rules: LanguageRules) -> bool:
    """Return True if a term's capitals make it something that the other is not.

    Example: "CO levels" / "Co levels".
    """
    ours, theirs = term.written or term.text, other.written or other.text
    if ours.islower() or ours[:2] == theirs[:2]:
        return False
    if len(ours) == 2 and ours.isupper() and theirs == ours.title():  # CO and Co
        return True
    if (rules.technical & keys) - {term.key}:
        return term.named and term.key in rules.type_names
    is_listed = ours in rules.case_matters or ours.removesuffix("s") in rules.case_matters
    return is_listed and keys.isdisjoint(rules.name_contexts)


def _is_labelled(terms: list[Term], at: int, rules: LanguageRules) -> bool:
    """Return True if a term is a name in code, as in "class Logger" or "the Logger class"."""
    if at > 0 and not terms[at].link and terms[at - 1].key in rules.code_labels:
        return True
    following = terms[at + 1 : at + 2]
    is_plain = terms[at].key not in rules.technical
    return is_plain and any(not t.link and t.key in rules.code_labels for t in following)


def _is_another_word(ours: Term, theirs: Term, keys: set[str], rules: LanguageRules) -> bool:
    """Return True if a synonym or an inflection can't stand in for the word here.

    Example: "synonyms of big" / "synonyms of large".
    """
    if not keys.isdisjoint(rules.mentions):  # "synonyms of big" is about the word itself
        return ours.key not in rules.mentions and ours.key not in rules.questions
    stems = {rules.key((term.written or term.text).lower()) for term in (ours, theirs)}
    if len(stems) == 1:
        return False
    return not (stems.isdisjoint(rules.technical_senses) or keys.isdisjoint(rules.technical))


def _inflection(
    a: list[Term], at: int, b: list[Term], partner: int, rules: LanguageRules, has_past: bool
) -> Reason | None:
    """Return the reason code if two inflections of one word differ in meaning here, or None.

    Example: "cancel orders" / "cancelled orders".
    """
    ours, theirs = a[at], b[partner]
    forms = {ours.form, theirs.form}
    if forms == {"ed", "ing"} and {ours.link, theirs.link} == {COMMA, "and"}:
        return None  # "it failed and caused a loss", "it failed, causing a loss"
    if (
        forms == {"ed", "ing"}
        or _is_inflected_name(ours, theirs)
        or _is_inflected_name(theirs, ours)
    ):
        return "form_differs"
    if forms == {"", "s"}:
        # "The largest city" is one, and "the largest cities" a list.
        is_picked = _is_selected(a, at, rules) and _is_selected(b, partner, rules)
        return "form_differs" if is_picked else None
    if "ed" not in forms or ours.link != theirs.link:
        return None
    if not at and not partner:  # "cancel orders" and "cancelled orders"
        following = a[1:2] + b[1:2]
        is_alike = len({term.key for term in following}) == 1
        return "time_differs" if is_alike and not any(t.link for t in following) else None
    # In the same place, "deals that ended" and "deals that end" differ only in tense.
    in_place = at and partner and not ours.link and a[at - 1].key == b[partner - 1].key
    if "s" in forms and ours.written:  # "users signed up" and "user signups"
        return None
    return "time_differs" if ours.link == "that" or (in_place and not has_past) else None


def _is_inflected_name(term: Term, other: Term) -> bool:
    """Return True if the inflected word is a name: the Giants are not a giant."""
    return term.named and not term.written and (other.named or term.text.istitle())


def _is_selected(terms: list[Term], at: int, rules: LanguageRules) -> bool:
    """Return True if a noun ends its phrase and follows a word such as "largest" or "first"."""
    is_head = at + 1 == len(terms) or bool(terms[at + 1].link)
    return is_head and at > 0 and not terms[at].link and terms[at - 1].key in rules.selectors
