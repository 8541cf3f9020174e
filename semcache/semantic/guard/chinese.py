"""Read Chinese: drop request frames, see what kind of question it is, find the terms."""

import re

from semcache.semantic.guard.chinese_frames import drop_chatter, drop_frames, mark_opener
from semcache.semantic.guard.chinese_numbers import read_numbers
from semcache.semantic.guard.chinese_questions import (
    asks_for_subject,
    drop_echoes,
    fold_questions,
    mark_question,
    settle_questions,
)
from semcache.semantic.guard.chinese_words import END, HAS_HAN, segment
from semcache.semantic.guard.grammar import ESSENTIAL, MENTIONS, assemble
from semcache.semantic.guard.language import language
from semcache.semantic.guard.quantities import split_quantity
from semcache.semantic.guard.reading import Reading, Term, TermKind

# The end of a word that is itself asked about, and so has no synonym and is no filler.
_MENTIONED = re.compile(
    r"(\w{1,3}?)(?:这个[词字])?(?:的?[近反同]义词|的?拼音|的?繁体|的意思|的含义|是?(?:什么|啥)意思"
    r"|[用的]?[英日韩法德俄][语文](?:怎么|如何|是)|(?:怎么|如何)?翻译[成为]|(?:怎么|如何)(?:读|念|拼|造句|组词))"
)


def read_chinese(tokens: list[Term]) -> Reading:
    """Reduce the tokens of a Chinese text to its terms, links and marks."""
    rules = language("zh")
    written = "".join(token.key for token in tokens if token.kind is not TermKind.BREAK)
    mentioned = [] if "梦" in written else _MENTIONED.findall(written)  # a dream is no word
    marks = {MENTIONS + word.rstrip("的是")[-2:] for word in mentioned}
    tokens = segment([part for token in tokens for part in _split_latin(token)])
    tokens, is_framed = drop_chatter(tokens, marks)
    tokens = settle_questions(_front_inability(fold_questions(tokens)), is_framed=is_framed)
    mark_opener(tokens, marks)
    is_open = mark_question(tokens, marks, is_framed=is_framed)
    tokens = read_numbers(drop_echoes(drop_frames(tokens)))
    _mark_light_words(tokens, is_open)
    if asks_for_subject(tokens):
        marks.add(f"{ESSENTIAL}什么 as its subject")
    not_embedded = rules.words("not_embedded") | rules.filler | rules.optional
    embedded = [
        token.text if HAS_HAN.search(token.text) else f" {token.text} "
        for token in tokens
        if not (token.kind is TermKind.BREAK or token.optional or token.text in not_embedded)
    ]
    terms = assemble(tokens, marks, rules)
    if any(term.key in ("谁", "我") and not term.optional for term in terms):
        marks.add("clause")
    rewritten = " ".join("".join(embedded).split())
    return Reading(language="zh", terms=terms, rewritten=rewritten, marks=marks)


def _split_latin(token: Term) -> list[Term]:
    """Split an amount in Latin letters, such as "5km". One in bytes or bits stays whole."""
    parts = split_quantity(token)
    return parts if parts[0].kind is TermKind.NUMBER and token.text[-1:] not in "Bb" else [token]


def _front_inability(tokens: list[Term]) -> list[Term]:
    """Move "can't" before its verb, so that 登录不了 reads as 不能登录 (can't log in)."""
    result: list[Term] = []
    for token in tokens:
        if token.key != "不了":
            result.append(token)
            continue
        start = len(result)
        if result and result[-1].kind is TermKind.WORD:
            start -= 2 if result[-1].inside and len(result[-1].key) == 1 else 1
        result[start:start] = [Term("不", "不"), Term("可以", "可以")]
    return result


def _mark_light_words(tokens: list[Term], is_open: bool) -> None:
    """Mark as optional the words that add nothing where they stand.

    `is_open` says that the text is an open question, with a word such as "what" or "where".
    """
    rules = language("zh")
    is_howto = any(token.key in ("如何", "为什么") for token in tokens)
    for before, token, after in zip([END, *tokens], tokens, [*tokens[1:], END], strict=False):
        if token.key not in rules.droppable or token.quoted:
            continue
        if before.key in rules.negations or after.kind is TermKind.NUMBER:
            continue
        is_whole = len(token.key) > 1 or not (token.inside or after.inside)
        if token.key in rules.words("light"):
            token.optional = is_whole and (token.key, after.key) != ("给我", "的")
        elif token.key == "我":  # instructions are the same for everyone
            token.optional = is_howto and before.key not in rules.links
        else:
            token.optional = _is_light_here(before, token, after, is_whole, is_open)


def _is_light_here(before: Term, token: Term, after: Term, is_whole: bool, is_open: bool) -> bool:
    """Return True if a word that has several senses is only filler between these neighbours.

    `is_whole` says that the token is a word by itself, and not one character of a longer word.
    """
    is_last = after.kind is TermKind.BREAK or after.key == "了"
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
            return after.key in ("多少", "几个", "多久", "价格", "花") and (
                token.key == "需要" or before.key in ("要", "需要")
            )
        case "还":  # "still", and not "repay"
            return after.key in ("可以", "没", "不")
        case "得" | "地":  # written for 的
            return (
                before.kind is TermKind.WORD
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
            return before.kind is not TermKind.NUMBER
    return False
