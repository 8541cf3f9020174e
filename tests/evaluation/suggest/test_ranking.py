"""Search mode and `limit` are offered where results are ranked lists."""

import json
import re
import tomllib

import pytest

from semcache import Cache

SEARCH = {"fields": ["query"], "search": True, "shadow": True}


def hits(topic, count):
    return [{"id": f"d{topic}-{n}", "text": f"Page {n} on topic {topic}"} for n in range(count)]


def searches(shape=list, repeats=2):
    for turn in range(repeats):
        for topic in range(8):
            for top_k in (3, 5) if repeats > 1 else (3,):
                arguments = {"query": f"reset password {topic}", "top_k": top_k}
                found = [hit | {"score": 0.9 - turn / 1000} for hit in hits(topic, top_k)]
                yield (
                    "search_docs",
                    arguments,
                    shape(found if shape is noisy else hits(topic, top_k)),
                )


def noisy(found):
    return {"results": found}


def offers(found, tool):
    return {key: line.value for key, line in found.draft.tools[tool].offers.items()}


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize(
    "shape",
    [
        list,
        noisy,
        json.dumps,
        lambda found: {"content": [{"type": "text", "text": json.dumps(found)}]},
        lambda found: "\n\n".join(f"{n}. {hit['text']}" for n, hit in enumerate(found, 1)),
    ],
)
def test_both_are_offered_in_lines_that_load(fit, tmp_path, shape, repeats):
    found = fit(searches(shape, repeats))
    offered = offers(found, "search_docs")
    assert (offered["semantic"], offered["limit"]) == (SEARCH, "top_k")
    assert found.config.tools["search_docs"].semantic is None
    chosen = re.sub(r"(?m)^writes = .*|^# (?=ttl|semantic|limit)", "", found.toml)
    assert {"ttl", "semantic", "limit"} <= tomllib.loads(chosen)["tools"]["search_docs"].keys()
    (tmp_path / "chosen.toml").write_text(chosen)
    Cache.from_config(tmp_path / "chosen.toml").close()


def test_other_tools_get_neither(fit):
    calls = []
    for n in list(range(8)) * 2:
        text = f"what about case {n}"
        calls += [
            ("get_answer", {"question": text}, f"One line.\nAnother line, on {n}."),
            ("get_keywords", {"text": text}, ["case", "about"]),
            ("get_forecast", {"city": n, "count": 3}, hits(n, 5)),
            ("list_docs", {"page": 2, "page_size": 3}, hits(0, 3)),
            *(("get_sample", {"topic": n, "size": k}, hits(f"{n}-{k}", k)) for k in (2, 4)),
        ]
    found = fit(calls)
    assert not re.search("search = |limit = ", found.toml)


def test_a_limit_needs_no_query(fit):
    calls = [("list_docs", {"limit": limit}, hits(0, limit)) for limit in (2, 5) * 4]
    assert offers(fit(calls), "list_docs") == {"limit": "limit"}
