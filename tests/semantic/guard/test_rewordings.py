"""Chinese questions, and look-alikes in any language that differ only in small things."""

import pytest

from semcache.semantic.guard import Guard, compare, terms

SAME = """
怎么快速减肥 | 如何才能快速的减肥
这是什么花 | 这个花叫什么名字
孕妇能吃西瓜吗 | 孕妇可不可以吃西瓜
什么牌子的洗衣机好 | 洗衣机哪个品牌的好
茶好还是咖啡好 | 茶和咖啡哪个好
电脑很卡是什么原因 | 电脑为什么这么卡
有没有好看的电影推荐一下 | 推荐几部好看的电影
邮箱登录不了怎么办 | 邮箱无法登录怎么办，急，在线等~
"""
OTHER = """
牛奶巧克力 | 巧克力牛奶
收购谷歌的公司 | 谷歌收购的公司
老板骂怎么办 | 骂老板怎么办
什么导致失眠 | 失眠导致什么
微信怎么转支付宝 | 支付宝怎么转微信
面积最大的省 | 最大的省的面积
十一个苹果多少钱 | 十个苹果多少钱
一瓶水多少钱 | 一箱水多少钱
中药有哪些 | 药有哪些
桌子上有什么 | 桌子里有什么
怎么还贷款 | 怎么贷款
下午一点的航班 | 下午的航班
一般纳税人税率 | 纳税人税率
为什么不能登录 | 为什么不登录
谁能访问这个文件 | 谁访问这个文件
漂亮的近义词 | 美丽的近义词
你好用日语怎么说 | 谢谢用日语怎么说
不，是这个 | 不是这个
wine glass | glass of wine
look up tables | tables
show tables | show table
kubectl get pod web | kubectl get pod webs
return item | return items
regex a+? | regex a?+
"""


def pairs(table):
    return [line.split(" | ") for line in table.strip().splitlines()]


@pytest.mark.parametrize(("a", "b"), pairs(SAME))
def test_a_rewording_is_the_same_and_seeds_one_vector(a, b):
    assert compare(a, b).level == compare(b, a).level == "same"
    assert sorted(terms(a)) == sorted(terms(b))


@pytest.mark.parametrize(("a", "b"), [*pairs(OTHER), ("a && b || c", "a && (b || c)")])
def test_a_look_alike_is_not(a, b):
    assert compare(a, b).level == compare(b, a).level != "same"


def test_keywords_keep_a_value_with_its_field():
    guard = Guard(keywords=True)
    assert guard.compare("author: ito title: rain", "title: rain author: ito").level == "same"
    assert guard.compare("author: ito title: rain", "author: rain title: ito").level != "same"


def test_a_synonym_may_hold_an_inflected_word_but_not_stand_in_code():
    guard = Guard(synonyms=[["pto", "paid time off"], ["pg", "postgres"]])
    assert guard.compare("PTO policy", "paid time off policy").level == "same"
    assert guard.compare("`pg` package", "`postgres` package").level != "same"
