"""Compare whose things two texts ask about: "my tasks" are not "our tasks" or "the tasks"."""

from collections.abc import Iterator
from itertools import groupby, takewhile

from semcache.semantic.guard.grammar import is_function_word
from semcache.semantic.guard.language import LanguageRules
from semcache.semantic.guard.reading import Person, Reading, Term, TermKind
from semcache.semantic.guard.verdict import Verdict, difference, veto

_SPEAKER = "me"
_LONGEST_PHRASE = 5


def read_people(tokens: list[Term], rules: LanguageRules) -> list[Person]:
    """List the pronouns that are left once a request's frame, such as "can you", is dropped."""
    people = []
    anyone, has_plural = "", False
    for at, token in enumerate(tokens):
        word = token.text.lower()
        if word == "howto":  # the "you" of "how do you reset your password" is anyone
            asker = set(token.written.lower().split())
            anyone = "you" if asker.isdisjoint(("i", "we")) else ""
            if "we" in asker:
                people.append(Person("us"))
        has_plural = has_plural or (token.form == "s" and not is_function_word(token, rules))
        if word not in rules.persons or token.named:
            continue
        if word == "their" and has_plural:  # "singers and their ages"
            continue
        following = tokens[at + 1 : at + 1 + _LONGEST_PHRASE] if word in rules.possessives else []
        phrase = takewhile(
            lambda term: term.kind is not TermKind.BREAK and not is_function_word(term, rules),
            following,
        )
        who = _SPEAKER if rules.persons[word] == anyone else rules.persons[word]
        people.append(Person(who, frozenset(term.key for term in phrase)))
    return people


def owner_findings(a: Reading, b: Reading) -> Iterator[Verdict]:
    """Yield a finding if texts with the same terms differ in their people, or in what those own.

    Example: "my open tasks" / "our open tasks".
    """
    if a.people == b.people:
        return
    ours, theirs = ([who for who, _ in groupby(p.who for p in side.people)] for side in (a, b))
    # Instructions are the same for everyone.
    is_howto = any(term.key == "howto" for term in a.terms + b.terms)
    if ours != theirs and not (is_howto and {*ours, *theirs} == {_SPEAKER}):
        detail = difference(*(" ".join(f"'{who}'" for who in side) for side in (ours, theirs)))
        # Another person is another request, but one who is only left out may be understood.
        is_replaced = len(ours) == len(theirs)
        yield veto("roles_differ" if is_replaced else "scope_differs", detail, is_sure=is_replaced)
    owned = [frozenset().union(*(person.owns for person in side.people)) for side in (a, b)]
    if all(owned) and owned[0].isdisjoint(owned[1]):
        yield Verdict("unsure", "scope_differs", "the owner goes with other words")
