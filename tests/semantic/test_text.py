import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcache.semantic.text import normalise


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  weather \t in\nRome ?! ", "weather in Rome"),
        ("ｏｒｄｅｒ　１２", "order 12"),
        ("cafe\u0301", "café"),
        ("what’s “this”", 'what\'s "this"'),
        ("北京天气怎么样？", "北京天气怎么样"),
        ("zero\u200bwidth…", "zerowidth"),
        ("is it 5?", "is it 5"),
        ("???", "???"),
        ("", ""),
    ],
)
def test_form_spacing_and_closing_punctuation_are_folded(text, expected):
    assert normalise(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("x²", "H₂O", "learn C#", "C++", "5!", "n!", "echo $?", "cd ..", "split by .", "US", "½"),
        *("use of ??", "use of ?.", "the operator ?", "Rust vec!"),
    ],
)
def test_real_differences_are_kept(text):
    assert normalise(text) == text


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text() | st.lists(st.sampled_from([*"a5 .?!$)", " by", "rust "])).map("".join))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)
