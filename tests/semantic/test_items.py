"""Finding the items in results as tools return them, and comparing two results by them."""

import json
from dataclasses import dataclass

import pytest
from langchain_core.documents import Document
from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel

from semcache import Semantic
from semcache.semantic.comparators import NotComparable, is_empty
from semcache.semantic.items import items_of

A, B, C, D = "Reset it by mail.", "Refunds take a week.", "Parcels take a day.", "Close an account."


@dataclass
class Hit:
    passage: str
    score: float


class TextNode(BaseModel):
    """The fields of LlamaIndex's class of this name."""

    id_: str
    embedding: list[float] | None = None
    metadata: dict = {"file_name": "help centre.md"}
    relationships: dict = {"1": {"node_id": "x1", "metadata": {"title": "The next page"}}}
    text: str
    text_template: str = "{metadata_str}\n\n{content}"


class NodeWithScore(BaseModel):
    node: TextNode
    score: float


def scored(texts, score):
    return [{"id": f"d{len(text)}", "text": text, "score": score} for text in texts]


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


SHAPES = {
    "texts": lambda texts, score: list(texts),
    "records": scored,
    "other field names": lambda texts, score: [{"blurb": t, "at": "2026-01-02"} for t in texts],
    "pairs": lambda texts, score: [(text, score) for text in texts],
    "dataclasses": lambda texts, score: [Hit(text, score) for text in texts],
    "in a dict": lambda texts, score: {
        "query": f"what was asked {score}",
        "took": f"{score} ms",
        "suggestions": ["a much longer text that is no result at all, but a suggestion"],
        "results": scored(texts, score),
    },
    "under another name": lambda texts, score: {"ms": score, "found": scored(texts, score)},
    "Elasticsearch": lambda texts, score: {
        "took": score,
        "hits": {"total": {"value": 9}, "hits": [{"_source": {"body": t}} for t in texts]},
    },
    "Chroma": lambda texts, score: {
        "ids": [["a1", "b2"]],
        "documents": [list(texts)],
        "distances": [[score, score]],
    },
    "paragraphs": lambda texts, score: "\n\n".join(texts),
    "lines": lambda texts, score: "\r\n".join(f"- {text}" for text in texts),
    "numbered": lambda texts, score: (
        f"Found 2 results for 'q {score}' in 0.3 s:\n\n"
        + "\n".join(f"{n}. {text} (score: {score})" for n, text in enumerate(texts, 1))
    ),
    "introduced": lambda texts, score: "Here is what I found:\n\n" + "\n\n".join(texts),
    "counted": lambda texts, score: "Found 2 relevant documents\n" + "\n".join(texts),
    "Markdown": lambda texts, score: (
        "# Help centre\n\n" + "\n\n".join(f"### {n}. {text}" for n, text in enumerate(texts, 1))
    ),
    "labelled": lambda texts, score: "\n".join(
        f"--- Result {n} (score {score}) ---\n{text}" for n, text in enumerate(texts, 1)
    ),
    "XML": lambda texts, score: "<documents>\n{}</documents>".format(
        "".join(f'<document score="{score}">\n{text}\n</document>\n' for text in texts)
    ),
    "MCP, with a heading": lambda texts, score: {"content": blocks("Results:", *texts)},
    "LangChain, printed": lambda texts, score: str([(Document(t), score) for t in texts]),
    "records, printed": lambda texts, score: str(scored(texts, score)),
    "ruled": lambda texts, score: "\n---\n".join(f"[{score}] {text}" for text in texts),
    "formatted in a dict": lambda texts, score: {"result": "\n\n".join(texts), "ms": score},
    "JSON": lambda texts, score: json.dumps({"results": scored(texts, score)}),
    "MCP, one block": lambda texts, score: {"content": blocks(json.dumps(scored(texts, score)))},
    "MCP, a block each": lambda texts, score: {
        "content": blocks(*map(json.dumps, scored(texts, score))),
        "isError": False,
    },
    "MCP objects": lambda texts, score: CallToolResult(
        content=[TextContent(type="text", text="\n\n".join(texts))]
    ),
    "LangChain": lambda texts, score: [Document(t, metadata={"source": "a b"}) for t in texts],
    "LangChain with scores": lambda texts, score: [(Document(t), score) for t in texts],
    "content and artifact": lambda texts, score: ("Two pages", [Document(t) for t in texts]),
    "LlamaIndex": lambda texts, score: [
        NodeWithScore(node=TextNode(id_=f"n{len(text)}", text=text), score=score) for text in texts
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_items_are_found_and_compared(shape):
    make, same = SHAPES[shape], Semantic("q", search=True).same
    assert [item.text for item in items_of(make([A, B], 0.9))] == [A, B]
    assert not is_empty(make([A, B], 0.9))
    assert same(make([A, B], 0.9), make([B, A], 0.5))
    assert same(make([A, B], 0.9), make([C, A], 0.5))
    assert not same(make([A, B], 0.9), make([C, B], 0.9))


@pytest.mark.parametrize("number", ["", "[{}] ", "Result {}:\n"])
def test_numbered_steps_stay_in_their_passage(number):
    passages = [f"{text}\n1. Open the settings.\n2. Confirm." for text in (A, B)]
    text = "\n\n".join(number.format(n) + each for n, each in enumerate(passages, 1))
    assert [item.text for item in items_of(text)] == passages


def test_a_title_belongs_to_the_text_and_an_address_is_an_identity():
    [item] = items_of(
        [{"title": "Refunds", "snippet": B, "url": "https://a.example/1", "x": "y z"}]
    )
    assert item == (f"Refunds\n{B}", "https://a.example/1", "Refunds")


def test_items_are_the_same_by_address_but_not_by_rank():
    same = Semantic("q", search=True).same
    assert same(
        [{"url": "https://a.example", "text": A}], [{"url": "https://a.example", "text": B}]
    )
    assert not same([{"id": "1", "text": A}], [{"id": "1", "text": B}])


@pytest.mark.parametrize(
    "where",
    [
        "found.raw",
        lambda result: [r["raw"] for r in result["found"]],
        lambda result: (r["raw"] for r in result["found"]),
    ],
)
def test_a_setting_says_where_the_rest_are(where):
    result = {"results": ["not these"], "found": [{"raw": t, "text": "nor this"} for t in (A, B)]}
    assert [item.text for item in items_of(result, where)] == [A, B]


@pytest.mark.parametrize("nothing", [{"results": [], "suggestions": ["did you mean"]}, None, 7])
def test_no_items(nothing):
    assert not any(item.text for item in items_of(nothing))


@pytest.mark.parametrize(
    ("text", "empty"),
    [
        ("No results found for 'router'.", True),
        ("No good Google Search Result was found", True),
        ("Sorry, nothing was found.", True),
        ("Search results for 'router':\n\n", True),
        ("Found 2 flights, SK1 and SK2", False),
        ("# Test results are good", False),
        ("No, a refund takes a week.", False),
        ("No results? Try these pages:\n\nRefunds", False),
    ],
)
def test_a_text_that_says_that_nothing_was_found(text, empty):
    assert is_empty(text) is empty


def test_overlap_applies_to_passages_in_one_text():
    same = Semantic("q", same_result={"overlap": 0.6}).same
    assert same(f"{A}\n\n{B}\n\n{C}", f"{B}\n\n{A}\n\n{D}")
    assert not same(f"{A}\n\n{B}", f"{A}\n\n{D}")


@pytest.mark.parametrize("settings", [{"search": True}, {"same_result": {"overlap": 0.6}}])
def test_a_comparator_of_lists_says_that_it_cannot_compare_snippets(settings):
    same = Semantic("q", **settings).same
    assert same(A, A)
    with pytest.raises(NotComparable, match="relevance"):
        same(A, B)


def test_relevance_asks_a_cross_encoder():
    same, query = Semantic("q", same_result="relevance").same, "what is the capital of Norway"
    good, also_good = "Oslo is the capital of Norway.", "The capital of Norway is Oslo, on a fjord."
    assert same(also_good, good, query)
    assert not same("Bergen gets a lot of rain.", good, query)
    assert same(good, "Bergen gets a lot of rain.", query)  # a better result is no error


@pytest.mark.parametrize(
    ("title", "same"),
    [
        ("How do I reset a forgotten password?", True),
        ("The complete manual for all our customers", False),
        ("Password reset", False),
    ],
)
def test_passages_under_a_title_that_names_the_need_are_one_item(title, same):
    cached, fresh = ([{"title": title, "text": text}] for text in (A, B))
    assert Semantic("q", search=True).same(cached, fresh, "reset my password") is same
