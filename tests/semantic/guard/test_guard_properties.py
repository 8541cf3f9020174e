import cProfile
import pstats
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcache.semantic.guard import Guard, compare, rewrite, terms

quick = settings(max_examples=150, derandomize=True, deadline=None)

WORDS = """
    from to of in by not and or that who how many is was will the a my all each next May 5 five
    hundred point second 3pm $ % - ! , ?? & :
    all only ( ) ' " 's km miles Oslo Rome US flights reset owned show
    please we our between with largest last 最 有 什么 怎么样 谁 告诉我 求 和
    x² ORD-1 北京 上海 到 的 不 十 五 月 吗 我 le die ٣
"""
sentences = st.lists(st.sampled_from(WORDS.split()), max_size=9)
texts = st.text(max_size=40) | sentences.map(" ".join)


@quick
@given(texts, texts)
def test_any_two_texts_get_one_level_in_either_order(a, b):
    assert compare(a, b).level == compare(b, a).level


@quick
@given(st.data(), sentences)
def test_a_shuffled_text_gets_one_level_in_either_order(data, words):
    a, b = " ".join(words), " ".join(data.draw(st.permutations(words)))
    assert compare(a, b).level == compare(b, a).level


@quick
@given(texts)
def test_a_text_is_the_same_as_itself(text):
    assert compare(text, text).level == "same"
    assert all(terms(text))
    assert rewrite(text) == rewrite(f" {text} ")


@quick
@given(st.lists(st.integers(0, 10**30), min_size=2, max_size=2, unique=True))
def test_a_changed_number_is_always_vetoed(numbers):
    for template in ("status of order {}", "订单{}的状态", "где заказ {}"):
        verdict = compare(*(template.format(number) for number in numbers))
        assert (verdict.level, verdict.reason) == ("different", "number_differs")


def calls_to_compare(piece, length):
    text = piece * (length // len(piece))
    with cProfile.Profile() as profile:
        assert compare(f"the {text} 7 cats", f"the {text} 8 cats").level == "different"
        compare(f"cats {text} dogs", f"dogs {text.lower()} cats")
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "piece",
    [
        *(
            "a",
            "a-",
            "1,",
            '"',
            "one ",
            "not Rome to ",
            "北京的",
            "a.",
            "! ",
            "Ann, ",
            "point one ",
        ),
        *("in my largest cars and ", "最大的求"),
    ],
)
def test_work_grows_about_linearly_with_length(piece):
    compare("the 7 cats", "北京")  # loads the word lists
    assert calls_to_compare(piece, 1560) < 3.5 * calls_to_compare(piece, 520)


@pytest.mark.parametrize("pile", ["\u0301\u0316", "\uff9e\u0301", "\u0f73\u0f72"])
@pytest.mark.parametrize("frame", ["the Cat {}", "translate {} to French", "see http://x{}"])
def test_a_pile_of_combining_marks_is_never_sorted(monkeypatch, pile, frame):
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata,
        "normalize",
        lambda form, text: lengths.append(len(text)) or normalize(form, text),
    )
    compare(frame.format(pile * 400) + " Ann", frame.format(pile * 401) + " Bo")
    assert max(lengths) < 40


@quick
@given(st.data(), sentences)
def test_shuffled_keywords_get_one_level_and_the_same_have_one_key(data, words):
    a, b = " ".join(words), " ".join(data.draw(st.permutations(words)))
    guard = Guard(keywords=True, synonyms=[["Oslo", "next flights"]])
    assert (level := guard.compare(a, b).level) == guard.compare(b, a).level
    assert level != "same" or guard.key(a) == guard.key(b)
