"""Record what kind of question a Chinese text is, before its question words are dropped."""

from itertools import pairwise

from semcache.semantic.guard.chinese_order import ASKED
from semcache.semantic.guard.chinese_words import END
from semcache.semantic.guard.grammar import CHOOSES, ESSENTIAL, QUESTION
from semcache.semantic.guard.language import language
from semcache.semantic.guard.reading import Term, TermKind

_WHETHER = frozenset({"吗", "是否", "是不是", "有没有"})
# Outside an open question these are what is said: 发货了吗 is neither 发货吗 nor 会发货吗.
_TELLING_MARKS = frozenset({"has", "done", "will", "wants to", "should"})
_WHETHER_CAN = ("能不能", "能否", "可不可以", "可否")


def fold_questions(tokens: list[Term]) -> list[Term]:
    """Read 贵不贵 (expensive or not) as a yes-or-no question about 贵, with no negation in it."""
    result: list[Term] = []
    for token in tokens:
        if token.key in _WHETHER_CAN:
            result += [Term("是否", "是否"), Term("可以", "可以")]
            continue
        if len(result) > 1 and result[-1].key in ("不", "没") and token.key[:1] == result[-2].key:
            result[-2:] = [Term("是否", "是否")]
            token.inside = False
        result.append(token)
    return result


def settle_questions(tokens: list[Term], *, is_framed: bool) -> list[Term]:
    """Respell the question words whose sense depends on the rest of the text.

    For example, 那里 (there) is read as 哪里 (where) in a text with no other question word.
    """
    rules = language("zh")
    keys = {token.key for token in tokens}
    respelled = {}
    if keys.isdisjoint(rules.words("open_questions")) and keys.isdisjoint(_WHETHER):
        respelled["那里"] = "哪里"  # typed for it as often as not
        if tokens and (tokens[0].key != "那个" or any(key[0] in "好最比" for key in keys)):
            respelled |= {"那个": "哪个", "那些": "哪些"}
    if not keys.isdisjoint(("推荐", "求")) or (is_framed and tokens[0].key == "几个"):
        respelled["几个"] = "一些"
    if "这个" in keys or "这" in keys:  # to ask what "this" is called is to ask what it is
        respelled |= {"叫什么": "是什么", "图": "照片"}
    if not keys.isdisjoint(("什么", "哪个", "哪些", "哪里", "那个")):  # which is good, or best
        respelled["最好"] = "好"
    for token, after in pairwise([*tokens, END]):
        is_last = after.kind is TermKind.BREAK or after.key in rules.words("final_particles")
        spelling = respelled.get(token.key, token.key)
        if token.key == "如何" and after.key in ("不", "没", "这么", "那么", "总是"):
            spelling = "为什么"
        elif token.key in ("如何", "怎么样"):  # last it asks "how is it", and elsewhere "how to"
            spelling = "怎么样" if is_last else "如何"
        elif is_last and token.key in ("么", "是"):
            spelling = "吗" if token.key == "么" else "是什么"
        elif token.key == "一个" and after.key in ("月", "人", *rules.durations):
            spelling = "一"
        if spelling != token.key:
            token.key = token.text = spelling
    return tokens


def mark_question(tokens: list[Term], marks: set[str], *, is_framed: bool) -> bool:
    """Note what kind of question a text is, as the words that show it are dropped.

    Return whether it is an open one, with a word such as "what" or "where". `is_framed` says
    that it opened as 能告诉我…吗 does, whose 吗 asks nothing.
    """
    rules = language("zh")
    words = [token for token in tokens if token.kind is not TermKind.BREAK]
    keys = [token.key for token in words]
    for before, token, after in zip([END, *words], words, [*words[1:], END], strict=False):
        # To ask how the weather is, is to ask for the weather. Not so with a hotel.
        if token.key == "怎么样" and before.key not in rules.words("attributes"):
            marks.add(f"{ESSENTIAL}the question 怎么样")
        elif token.key in ("什么", "哪个") and after.tag[:1] == "n":
            marks.add(CHOOSES + after.key[0])  # 什么猫吃鱼 is not 猫吃什么鱼
            after.tag = ASKED
    is_open = not rules.words("open_questions").isdisjoint(keys)
    is_whether = not _WHETHER.isdisjoint(keys)
    if is_open or is_whether:
        marks.add(QUESTION)
    # 有没有好书 asks for a list, as 有什么好书 does.
    if is_open or (is_whether and (keys[0] in ("有", "有没有") or keys[-1] == "有没有")):
        if rules.words("attributes").isdisjoint(keys):
            marks.add("open question")
        return is_open
    said = {mark for key in keys for mark in rules.marks.get(key, ())}
    if is_whether and not is_framed:
        marks.add(f"{ESSENTIAL}a yes-or-no question")
    else:
        said.discard("done")
    marks.update(f"{ESSENTIAL}'{mark}'" for mark in said & _TELLING_MARKS)
    return False


def drop_echoes(tokens: list[Term]) -> list[Term]:
    """Drop what a question says twice.

    Examples are the last 交 (pay) of 交电费怎么交, and the first 好 (good) of 茶好还是咖啡好.
    """
    keys = [token.key for token in tokens]
    if keys[-2:-1] == ["如何"] and keys[-1] in keys[:-2]:
        return tokens[:-1]
    if keys.count("还是") == 1:
        at = keys.index("还是")
        end = at - (at > 0 and tokens[at - 1].kind is TermKind.BREAK)
        for length in (3, 2, 1):
            is_echo = (
                length < min(end, len(keys) - at - 1) and keys[:end][-length:] == keys[-length:]
            )
            if is_echo and (tokens[-length].tag == "a" or keys[-length][0] in "好最"):
                joined = [*tokens[: end - length], Term("和", "和"), *tokens[at + 1 : -length]]
                return [*joined, Term("哪个", "哪个"), *tokens[-length:]]
    return tokens


def asks_for_subject(tokens: list[Term]) -> bool:
    """Return True if the text opens with 什么 (what) as the subject of a verb.

    什么 is otherwise filler. Example: "什么导致失眠" / "失眠导致什么" (what causes insomnia, what
    does insomnia cause).
    """
    if not tokens or tokens[0].key != "什么":
        return False
    following = next((t for t in tokens if t.key not in language("zh").filler), END)
    return following.tag == "v"
