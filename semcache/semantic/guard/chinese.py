"""Read Chinese: drop request frames, see what kind of question it is, find the terms."""

import re
from functools import cache
from itertools import groupby, pairwise

from semcache.semantic.guard.chinese_numbers import NUMERALS, read_numbers
from semcache.semantic.guard.chinese_order import ASKED
from semcache.semantic.guard.chinese_words import HAS_HAN, segment
from semcache.semantic.guard.grammar import ASKS, ESSENTIAL, LEADING, MENTIONS, assemble
from semcache.semantic.guard.language import language
from semcache.semantic.guard.quantities import split_quantity
from semcache.semantic.guard.reading import Kind, Reading, Term

_END = Term("", "", Kind.BREAK)
_WHETHER = frozenset({"吗", "是否", "是不是", "有没有"})
# In a yes-or-no question these are what is asked: 发货了吗 is neither 发货吗 nor 会发货吗.
_TELLING_MARKS = frozenset({"has", "done", "will", "wants to", "should"})
_WHETHER_CAN = ("能不能", "能否", "可不可以", "可否")
# The end of a word that is itself asked about, and so has no synonym and is no filler.
_MENTIONED = re.compile(
    r"(\w{1,3}?)(?:这个[词字])?(?:的?[近反同]义词|的?拼音|的?繁体|的意思|的含义|是?(?:什么|啥)意思"
    r"|[用的]?[英日韩法德俄][语文](?:怎么|如何|是)|(?:怎么|如何)?翻译[成为]|(?:怎么|如何)(?:读|念|拼|造句|组词))"
)


class _Tables:
    def __init__(self) -> None:
        self.rules = rules = language("zh")
        self.not_embedded = rules.words("not_embedded") | rules.filler | rules.optional
        self.openers = rules.words("openers")
        self.doubtful_openers = rules.words("doubtful_openers")
        self.particles = rules.words("final_particles")
        self.chatter = rules.words("chatter") | self.openers | self.particles | rules.filler
        self.light = rules.words("light")
        self.open_questions = rules.words("open_questions")
        self.asking_openers = rules.words("asking_openers")
        self.attributes = rules.words("attributes")
        self.noun_openers = rules.words("noun_openers")


_tables = cache(_Tables)


def read_chinese(tokens: list[Term]) -> Reading:
    tables = _tables()
    written = "".join(token.key for token in tokens if token.kind is not Kind.BREAK)
    mentioned = [] if "梦" in written else _MENTIONED.findall(written)  # a dream is no word
    marks = {MENTIONS + word.rstrip("的是")[-2:] for word in mentioned}
    tokens = segment([part for token in tokens for part in _split_latin(token)])
    tokens = _drop_chatter(_fold_questions(_without_tildes(tokens)), marks)
    tokens = _settle_questions(_front_inability(tokens))
    _mark_opener(tokens, marks)
    is_open = _mark_question(tokens, marks)
    tokens = read_numbers(_drop_echoes(_drop_frames(tokens)))
    _mark_light_words(tokens, is_open)
    if _asks_for_subject(tokens):
        marks.add(f"{ESSENTIAL}什么 as its subject")
    embedded = [
        token.text if HAS_HAN.search(token.text) else f" {token.text} "
        for token in tokens
        if not (token.kind is Kind.BREAK or token.optional or token.text in tables.not_embedded)
    ]
    terms = assemble(tokens, marks, tables.rules)
    if any(term.key in ("谁", "我") and not term.optional for term in terms):
        marks.add("clause")
    if "done" in marks and "has" in marks:
        marks.add(f"{ESSENTIAL}有…了")  # "has got", where 有 alone is filler
    return Reading("zh", terms, " ".join("".join(embedded).split()), marks)


def _split_latin(token: Term) -> list[Term]:
    parts = split_quantity(token)
    return parts if parts[0].kind is Kind.NUMBER and token.text[-1:] not in "Bb" else [token]


def _without_tildes(tokens: list[Term]) -> list[Term]:
    """After a word a tilde only softens the tone, but 周一~周五 is a range."""
    for before, token, after in zip(tokens, tokens[1:], [*tokens[2:], _END], strict=False):
        is_last = after.kind is Kind.BREAK or after.key == "~"
        if (
            token.key == "~"
            and is_last
            and (before.kind is Kind.BREAK or HAS_HAN.match(before.key))
        ):
            token.kind = Kind.BREAK
    return tokens


def _front_inability(tokens: list[Term]) -> list[Term]:
    """Read 登录不了 as 不能登录."""
    result: list[Term] = []
    for token in tokens:
        if token.key != "不了":
            result.append(token)
            continue
        start = len(result)
        if result and result[-1].kind is Kind.WORD:
            start -= 2 if result[-1].inside and len(result[-1].key) == 1 else 1
        result[start:start] = [Term("不", "不"), Term("可以", "可以")]
    return result


def _drop_echoes(tokens: list[Term]) -> list[Term]:
    """Drop what a question says twice: 交电费怎么交, and the first 好 of 茶好还是咖啡好."""
    keys = [token.key for token in tokens]
    if keys[-2:-1] == ["如何"] and keys[-1] in keys[:-2]:
        return tokens[:-1]
    if keys.count("还是") == 1:
        at = keys.index("还是")
        end = at - (at > 0 and tokens[at - 1].kind is Kind.BREAK)
        for length in (3, 2, 1):
            is_echo = (
                length < min(end, len(keys) - at - 1) and keys[:end][-length:] == keys[-length:]
            )
            if is_echo and (tokens[-length].tag == "a" or keys[-length][0] in "好最"):
                joined = [*tokens[: end - length], Term("和", "和"), *tokens[at + 1 : -length]]
                return [*joined, Term("哪个", "哪个"), *tokens[-length:]]
    return tokens


def _fold_questions(tokens: list[Term]) -> list[Term]:
    """Read 贵不贵 as a question about 贵, with no negation in it."""
    result: list[Term] = []
    for token in tokens:
        if (
            token.key in _WHETHER_CAN
            and result
            and result[-1].key not in _tables().chatter
            and result[-1].kind is not Kind.BREAK
        ):
            result += [Term("是否", "是否"), Term("可以", "可以")]
            continue
        if len(result) > 1 and result[-1].key in ("不", "没") and token.key[:1] == result[-2].key:
            result[-2:] = [Term("是否", "是否")]
            token.inside = False
        result.append(token)
    return result


def _drop_chatter(tokens: list[Term], marks: set[str]) -> list[Term]:
    """Drop the clauses that only greet, urge or thank, such as 急,在线等."""
    chatter = _tables().chatter
    runs = [list(run) for _, run in groupby(tokens, lambda token: token.kind is Kind.BREAK)]
    kept = [
        run for run in runs if not all(token.key in chatter and not token.quoted for token in run)
    ]
    if len(kept) == len(runs) or all(run[0].kind is Kind.BREAK for run in kept):
        return tokens
    if any(run[-1].key in _tables().rules.negations for run in kept):  # 不,是这个
        return tokens
    marks.add("request")
    return [token for run in kept for token in run]


def _settle_questions(tokens: list[Term]) -> list[Term]:
    """Respell the words whose sense depends on what else the text has."""
    tables = _tables()
    keys = {token.key for token in tokens}
    respelled = {}
    if keys.isdisjoint(tables.open_questions) and keys.isdisjoint(_WHETHER):
        respelled["那里"] = "哪里"  # typed for it as often as not
        if tokens and (tokens[0].key != "那个" or any(key[0] in "好最比" for key in keys)):
            respelled |= {"那个": "哪个", "那些": "哪些"}
    if not keys.isdisjoint(("推荐", "求", "谁能推荐")):
        respelled["几个"] = "一些"
    if "这个" in keys or "这" in keys:  # to ask what "this" is called is to ask what it is
        respelled |= {"叫什么": "是什么", "图": "照片"}
    if not keys.isdisjoint(("什么", "哪个", "哪些", "哪里", "那个")):  # which is good, or best
        respelled["最好"] = "好"
    for token, after in pairwise([*tokens, _END]):
        is_last = after.kind is Kind.BREAK or after.key in tables.particles
        spelling = respelled.get(token.key, token.key)
        if token.key == "如何" and after.key in ("不", "没", "这么", "那么", "总是"):
            spelling = "为什么"
        elif token.key in ("如何", "怎么样"):  # last it asks "how is it", and elsewhere "how to"
            spelling = "怎么样" if is_last else "如何"
        elif token.key == "么" and is_last:
            spelling = "吗"
        elif token.key == "一个" and after.key in ("月", "人", *tables.rules.durations):
            spelling = "一"
        if spelling != token.key:
            token.key = token.text = spelling
        if token.key in ("什么", "哪个") and after.tag[:1] == "n":
            after.tag = ASKED
    return tokens


def _mark_question(tokens: list[Term], marks: set[str]) -> bool:
    """Note what kind of question a text is, as the words that show it are dropped.

    Return whether it is an open one, with a word such as "what" or "where".
    """
    tables = _tables()
    keys = [token.key for token in tokens if token.kind is not Kind.BREAK]
    for before, key in pairwise(["", *keys]):
        # To ask how the weather is, is to ask for the weather. Not so with a hotel.
        if key == "怎么样" and before not in tables.attributes:
            marks.add(f"{ESSENTIAL}the question 怎么样")
    if not tables.open_questions.isdisjoint(keys):
        marks.add(ASKS + "what")
        return True
    # 有没有好书 asks for a list, and the 吗 of 能告诉我…吗 is part of the frame.
    if not (_WHETHER.isdisjoint(keys) or keys[0] in tables.asking_openers or keys[-1] == "有没有"):
        marks.update((ASKS + "whether", f"{ESSENTIAL}a yes-or-no question"))
        said = {mark for key in keys for mark in tables.rules.marks.get(key, ())}
        marks.update(f"{ESSENTIAL}'{mark}'" for mark in said & _TELLING_MARKS)
    return False


def _mark_opener(tokens: list[Term], marks: set[str]) -> None:
    tables = _tables()
    tokens = [token for token in tokens if token.kind is not Kind.BREAK]
    if len(tokens) > 1 and tokens[0].key in tables.openers:
        marks.add("request")
        first, second = tokens[0].key, tokens[1].key
        if first == "谁有":
            marks.add("who has")
        is_unlisted = len(second) == 1 and second not in tables.openers and second not in NUMERALS
        if (is_unlisted and first in tables.doubtful_openers) or (
            first in tables.noun_openers and tokens[1].tag == "n"
        ):
            marks.add(LEADING + first)


def _drop_frames(tokens: list[Term]) -> list[Term]:
    """Drop 请 and 吧 only at the edges of a clause, and not from 显示卡 or 给我的任务."""
    tables = _tables()
    result: list[Term] = []
    for token, after in pairwise([*tokens, _END, _END]):
        opening = not result or result[-1].kind is Kind.BREAK
        if token.kind is Kind.BREAK:
            _drop_particles(result)
        is_content = token.quoted or after.key == "的" or (after.inside and after.tag == "n")
        if not (opening and token.key in tables.openers and not is_content):
            result.append(token)
    return result[:-1]


def _drop_particles(clause: list[Term]) -> None:
    """Drop a clause's last particles. Those that leave a mark, as 了 and 吗 do, stay for now."""
    tables = _tables()
    marked = []
    while clause and not clause[-1].quoted:
        if clause[-1].key in tables.rules.marks:
            marked.append(clause.pop())
        elif clause[-1].key in tables.particles:
            clause.pop()
        else:
            break
    clause += reversed(marked)


def _asks_for_subject(tokens: list[Term]) -> bool:
    """什么 is filler, but 什么导致失眠 is not 失眠导致什么."""
    if not tokens or tokens[0].key != "什么":
        return False
    following = next((t for t in tokens if t.key not in _tables().rules.filler), _END)
    return following.tag == "v"


def _mark_light_words(tokens: list[Term], is_open: bool) -> None:
    """Make optional the words that add nothing where they stand. `is_open` is of a wh-question."""
    tables = _tables()
    is_howto = any(token.key in ("如何", "为什么") for token in tokens)
    for before, token, after in zip([_END, *tokens], tokens, [*tokens[1:], _END], strict=False):
        if token.key not in tables.rules.droppable or token.quoted:
            continue
        if before.key in tables.rules.negations or after.kind is Kind.NUMBER:
            continue
        is_whole = len(token.key) > 1 or not (token.inside or after.inside)
        if token.key in tables.light:
            token.optional = is_whole and (token.key, after.key) != ("给我", "的")
        elif token.key == "我":  # instructions are the same for everyone
            token.optional = is_howto and before.key not in tables.rules.links
        else:
            token.optional = _is_light_here(before, token, after, is_whole, is_open)


def _is_light_here(before: Term, token: Term, after: Term, is_whole: bool, is_open: bool) -> bool:
    is_last = after.kind is Kind.BREAK or after.key == "了"
    follows_noun = is_whole and before.tag[:1] in ("n", "e", "a") and before.key not in ("级", "册")
    match token.key:
        case "可以":  # where one can buy it is where to buy it
            return before.key in ("哪里", "如何", "何时", "多久")
        case "多少":  # 人口是多少 asks for the 人口
            return is_last and before.key != "有"
        case "最":  # asking which is good is asking which is best
            return is_open and (
                after.key[:1] == "好" or after.key in ("快", "有效", "划算", "可靠")
            )
        case "比较":  # "rather", and not "compare"
            return after.tag[:1] == "a" or after.key[:1] == "好" or after.key in ("可靠", "适合")
        case "里":
            return follows_noun
        case "上" | "中":  # which may also name a volume or a state
            return follows_noun and (not is_last or before.key in ("电脑", "手机"))
        case "下" | "出":  # 查询下, 做出
            return before.key in language("zh").actions and not (after.inside or is_last)
        case "需要" | "花":
            return (
                after.key in ("多少", "几个", "多久", "价格", "花")
                and before.tag[:1] != "a"
                and (token.key == "需要" or before.key in ("要", "需要"))
            )
        case "还":  # "still", and not "repay"
            return after.key in ("可以", "没", "不")
        case "得" | "地":  # written for 的
            return (
                before.kind is Kind.WORD
                and (after.key in ("快", "很", "好") or before.tag[:1] in ("a", "d"))
                and not after.inside
            )
        case "一点":  # and not one o'clock
            return before.tag == "a"
        case "一般" | "具体":  # adverbs, unlike the 一般 of 一般纳税人
            return after.tag[:1] != "n"
        case "推荐":
            return after.key in ("一些", "一下", "一个", "下", "个") or (
                is_last and before.key == "什么"
            )
        case "时候":
            return before.kind is not Kind.NUMBER
    return False
