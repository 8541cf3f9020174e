"""Drop the Chinese that surrounds a request: greetings, appeals for help, thanks and particles."""

from functools import cache
from itertools import groupby, pairwise, takewhile

from semcache.semantic.guard.chinese_numbers import NUMERALS
from semcache.semantic.guard.chinese_words import END, HAS_HAN
from semcache.semantic.guard.grammar import LEADING
from semcache.semantic.guard.language import language
from semcache.semantic.guard.reading import Term, TermKind


def drop_chatter(tokens: list[Term], marks: set[str]) -> tuple[list[Term], bool]:
    """Drop what is said to the reader, and say whether the text opened with an appeal."""
    tokens, has_appeal = _drop_appeal(_drop_clauses(_without_tildes(tokens), marks), marks)
    return _drop_closing(tokens), has_appeal


@cache
def _chatter() -> frozenset[str]:
    sections = ("chatter", "openers", "final_particles", "filler")
    return frozenset().union(*map(language("zh").words, sections))


def _is_chatter(token: Term) -> bool:
    """Return True for punctuation, or for a word that only greets, urges or thanks."""
    return token.kind is TermKind.BREAK or (token.key in _chatter() and not token.quoted)


def _without_tildes(tokens: list[Term]) -> list[Term]:
    """Read a tilde that only softens the tone as punctuation. In 周一~周五 it is a range."""
    for before, token, after in zip(tokens, tokens[1:], [*tokens[2:], END], strict=False):
        is_last = after.kind is TermKind.BREAK or after.key == "~"
        if (
            token.key == "~"
            and is_last
            and (before.kind is TermKind.BREAK or HAS_HAN.match(before.key))
        ):
            token.kind = TermKind.BREAK
    return tokens


def _drop_clauses(tokens: list[Term], marks: set[str]) -> list[Term]:
    """Drop the clauses that only greet, urge or thank, such as 急,在线等 (urgent, waiting)."""
    runs = [list(run) for _, run in groupby(tokens, lambda token: token.kind is TermKind.BREAK)]
    kept = [run for run in runs if run[0].kind is TermKind.BREAK or not all(map(_is_chatter, run))]
    if len(kept) == len(runs) or all(run[0].kind is TermKind.BREAK for run in kept):
        return tokens
    if any(run[-1].key in language("zh").negations for run in kept):  # 不,是这个
        return tokens
    marks.add("request")
    return [token for run in kept for token in run]


def _drop_appeal(tokens: list[Term], marks: set[str]) -> tuple[list[Term], bool]:
    """Drop an opening such as 哪位大神能告诉我 (can anyone tell me), and say if there was one."""
    rules = language("zh")
    opening = takewhile(
        lambda token: _is_chatter(token) or token.key in rules.words("appealing"), tokens
    )
    ends = [at + 1 for at, token in enumerate(opening) if token.key in rules.words("appeals")]
    end = max(ends, default=0)
    is_bare_verb = end == 1 and tokens[0].key in ("知道", "推荐")
    if end in (0, len(tokens)) or is_bare_verb or tokens[end].key == "的":
        return tokens, False
    marks.add("request")
    return tokens[end:], True


def _drop_closing(tokens: list[Term]) -> list[Term]:
    """Drop a closing such as 求大神帮助 (please help), which people add with no comma."""
    rules = language("zh")
    start = len(tokens)
    for at in range(len(tokens) - 1, 1, -1):
        if not _is_chatter(tokens[at]):
            break
        if tokens[at].key in rules.words("closings") and not tokens[at].inside:
            start = at
    return tokens[:start]


def mark_opener(tokens: list[Term], marks: set[str]) -> None:
    """Mark a text that opens as a request, and note if its first word might be content."""
    rules = language("zh")
    tokens = [token for token in tokens if token.kind is not TermKind.BREAK]
    if len(tokens) > 1 and tokens[0].key in rules.words("openers"):
        marks.add("request")
        first, second = tokens[0].key, tokens[1].key
        is_unlisted = (
            len(second) == 1 and second not in rules.words("openers") and second not in NUMERALS
        )
        if (is_unlisted and first in rules.words("doubtful_openers")) or (
            first in rules.words("noun_openers") and tokens[1].tag == "n"
        ):
            marks.add(LEADING + first)


def drop_frames(tokens: list[Term]) -> list[Term]:
    """Drop 请 (please) and particles such as 吧, but only at the edges of a clause.

    The same characters stay in 显示卡 (graphics card) and 给我的任务 (tasks given to me).
    """
    rules = language("zh")
    result: list[Term] = []
    for token, after in pairwise([*tokens, END, END]):
        opening = not result or result[-1].kind is TermKind.BREAK
        if token.kind is TermKind.BREAK:
            _drop_particles(result)
        starts_word = after.inside and after.key not in rules.words("openers")
        is_content = token.quoted or starts_word or after.key == "的"
        if not (opening and token.key in rules.words("openers") and not is_content):
            result.append(token)
    return result[:-1]


def _drop_particles(clause: list[Term]) -> None:
    """Drop a clause's last particles. Those that leave a mark, as 了 and 吗 do, stay for now."""
    rules = language("zh")
    marked = []
    while clause and not clause[-1].quoted:
        if clause[-1].key in rules.marks:
            marked.append(clause.pop())
        elif clause[-1].key in rules.words("final_particles"):
            clause.pop()
        else:
            break
    clause += reversed(marked)
