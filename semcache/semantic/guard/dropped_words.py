"""Compare the marks of two texts: what dropped words said of tense, quantity and mood."""

from collections.abc import Iterator

from semcache.semantic.guard.grammar import CHOOSES, ESSENTIAL, LEADING, MENTIONS, STRANDED
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Reading, Term, TermKind
from semcache.semantic.guard.verdict import Verdict, difference, veto

_TENSES = frozenset({"past", "future"})
_PAST_TIMES = ("last", "past", "yesterday", "ago", "previous")


def tense_findings(a: Reading, b: Reading, *, is_loose: bool) -> Iterator[Verdict]:
    """Yield a finding if the tenses differ, unless a stated time makes up for that.

    Example: "who is the CEO" / "who was the CEO".
    """
    tenses = a.marks & _TENSES, b.marks & _TENSES
    if tenses[0] == tenses[1]:
        return
    detail = difference(*(" and ".join(f"the {name}" for name in sorted(t)) for t in tenses))
    if all(tenses) and tenses[0].isdisjoint(tenses[1]):
        yield veto("time_differs", detail, is_sure=not is_loose)
        return
    tenseless = b if tenses[0] else a
    is_past = "past" in tenses[0] | tenses[1]
    # "Orders shipped" is as past as "orders that were shipped".
    if is_past and any(term.form == "ed" for term in tenseless.terms):
        return
    # "Was it open on Monday" and "is it open on Monday" ask about two Mondays.
    needs_past_time = is_past and "present" in tenseless.marks
    if not any(_gives_time(term, needs_past_time) for term in a.terms + b.terms):
        yield Verdict("unsure", "time_differs", detail)


def _gives_time(term: Term, must_be_past: bool) -> bool:
    """Return True if a term is a time or a year, so that the tense adds nothing."""
    if term.kind is TermKind.TIME:
        return not must_be_past or term.key.startswith(_PAST_TIMES)
    return term.kind is TermKind.NUMBER and len(term.key) == 4 and bool(term.link or must_be_past)


def dropped_word_findings(a: Reading, b: Reading, rules: LanguageRules) -> Iterator[Verdict]:
    """Yield a doubt for each mark that clashes with the other text's, or that it can't omit.

    A text may leave out "all" or "how to", but not put a rival in its place. Example: "on a Monday"
    / "on Monday".
    """
    left = a.marks | {term.key for term in a.terms if term.optional}
    right = b.marks | {term.key for term in b.terms if term.optional}
    if left == right:
        return
    for sort in (MENTIONS, CHOOSES):
        one, two = ({mark for mark in side if mark.startswith(sort)} for side in (left, right))
        if one and two and one.isdisjoint(two):
            yield Verdict("unsure", "scope_differs", f"one {min(one)}, the other {min(two)}")
    for ours, theirs, other in ((left, right, b), (right, left, a)):
        rivals = sorted(theirs - ours)
        for mark in sorted(ours - theirs):
            for rival in rivals:
                if (mark, rival) in rules.clashes:
                    yield Verdict("unsure", "scope_differs", difference(f"'{mark}'", f"'{rival}'"))
            if doubt := _one_sided(mark, theirs, other, rules):
                yield Verdict("unsure", "scope_differs", f"only one {doubt}")


def _one_sided(mark: str, theirs: set[str], other: Reading, rules: LanguageRules) -> str:
    """Say why the other text may not leave a mark out, if there is a reason."""
    match mark:
        case "current ones" if "current" not in theirs:
            return "asks for some of the things"
        case "each" if any(term.key in rules.aggregates for term in other.terms):
            return "" if any(term.link == "by" for term in other.terms) else "counts by group"
        case "open question" if "request" not in theirs:
            # 上海的大学 asks what 上海有哪些大学 does, while 上海大学 is a name.
            return "" if any(term.link == "'s" for term in other.terms) else "is a question"
        case "without exception":
            return "asks about every one"
        case "under way":
            return "asks about something under way"
    if mark.startswith(ESSENTIAL):
        return mark
    if mark.startswith(LEADING):
        word = rules.key(mark.removeprefix(LEADING))
        if "request" not in theirs and all(term.key != word for term in other.terms):
            return f"starts with '{mark.removeprefix(LEADING)}', which may be no filler"
    if mark.startswith(STRANDED):
        link = mark.removeprefix(STRANDED)
        # "In which city" has it first. Chinese has it anywhere, where 用 is the verb "use".
        places = other.terms if other.language == "zh" else other.terms[:1]
        if not any(term.link == link for term in places):
            return f"ends in '{link}'"
    return ""
