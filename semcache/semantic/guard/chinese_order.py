"""Check a change of order in Chinese, where no inflection or article shows a word's role."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from semcache.semantic.guard.language import language
from semcache.semantic.guard.reading import Term, TermKind

ASKED = "asked"  # the tag of the word after 什么 or 哪个, which moves with it
# The last characters of words for people, like the "-er" and "-ist" of English.
_PERSON_ENDINGS = frozenset("人者员师友方主")


def regroupings(a: list[Term], b: list[Term]) -> Iterator[str]:
    """Yield a description of each way in which a move also regroups the words.

    It may lose an "and", give 最 (most) another noun or change what is asked for. A repeated word
    counts too, since its moves can't be followed.
    """
    words = [term.key for term in a if len(term.key) > 1]
    has_lost_joint = len({any(term.link == "and" for term in side) for side in (a, b)}) == 2
    if has_lost_joint or len(set(words)) < len(words):
        yield "the words are grouped differently"
    if all(ranked := (_ranked(a), _ranked(b))) and ranked[0] != ranked[1]:
        yield "最 describes something else"
    if _describes(a, b) and _describes(b, a):
        yield "they ask for different things: the head of each describes that of the other"


def _ranked(terms: list[Term]) -> str:
    """Return the end of the noun that 最 (most) describes, if a 的 shows that there are several."""
    at = next((at for at, term in enumerate(terms) if term.key.startswith("最")), None)
    if at is None or not any(term.link == "'s" for term in terms):
        return ""
    after = at + 1 + (terms[at].key == "最")
    rest = list(dropwhile(lambda term: term.inside, terms[after:]))
    noun = [*rest[:1], *takewhile(lambda term: not term.link, rest[1:])]
    return noun[-1].key if noun else terms[at - 1].key


def _describes(a: list[Term], b: list[Term]) -> bool:
    """Return True if the noun that a asks for, after its last 的, only describes another in b.

    Example: "老师的学生" / "学生的老师" (the teacher's student, the student's teacher).
    """
    ours, theirs = (
        max((at for at, t in enumerate(s) if t.link == "'s"), default=0) for s in (a, b)
    )
    if not (ours and theirs) or a[ours].key == b[theirs].key or a[ours].kind is TermKind.TIME:
        return False
    return any(term.key == a[ours].key for term in b[:theirs])


def changes_role(ours: list[Term], theirs: list[Term], crossed: list[Term]) -> bool:
    """Return True if a person or an animal has moved across a verb, from subject to object.

    `ours` and `theirs` are the moved block in each text, and `crossed` is the block that it passed.
    """
    verb = next((term for term in crossed if term.key not in ("不", "没", "可以")), crossed[0])
    if not _is_verb(verb) or (ours[0].link == theirs[0].link and ours[0].link not in ("", "'s")):
        return False
    return _is_being(ours[-1]) and "agent" not in (ours[0].link, theirs[0].link)


def may_trade(first: list[Term], second: list[Term], has_clause: bool) -> bool:
    """Return True if two neighbouring blocks may swap without changing the meaning.

    Example: "密码重置" / "重置密码" (password reset). It is not so for 巧克力牛奶 (chocolate milk),
    nor for 调用A (call A) and A调用 (A calls).
    """
    rules = language("zh")
    for ours, theirs in ((first, second), (second, first)):
        if ours[0].key in rules.actions:
            return not (has_clause and _is_one_word(ours) and any(map(_is_label, theirs)))
    for ours, theirs in ((first, second), (second, first)):
        if _is_verb(ours[0]) and _is_one_word(ours):
            return not (has_clause or any(map(_is_label, theirs)))
    sides = first, second
    are_nouns = all(_is_one_word(side) and side[0].tag[:1] == "n" for side in sides)
    return not are_nouns or any(side[0].named or side[-1].key == "色" for side in sides)


def _is_verb(term: Term) -> bool:
    return term.tag == "v" or term.key in language("zh").actions


def _is_one_word(terms: list[Term]) -> bool:
    return all(term.inside for term in terms[1:])


def _is_label(term: Term) -> bool:
    """Return True for a Latin word, or the name of a person or an organisation."""
    return term.key.isascii() or term.named or term.tag in ("nr", "nt")


def _is_being(term: Term) -> bool:
    """Return True for a person or an animal, which could be a verb's subject or its object."""
    return term.key in language("zh").beings or term.key[-1:] in _PERSON_ENDINGS
