"""The comparison's search tool, and the labels of its queries."""

import json
import logging
from importlib import resources

import pytest

from semcache.evaluation.compare import corpus


def test_documents_are_public_docstrings_cut_short():
    documents = corpus.documents()
    assert {"sorted", "str.split", "os.path.join", "pathlib.PurePath.suffix"} <= documents.keys()
    assert not {"ValueError", "uuid.Enum", "pathlib.PosixPath.exists"} & documents.keys()
    assert max(map(len, documents.values())) == corpus.MAX_CHARACTERS


def test_a_method_that_a_package_adds_is_no_document(monkeypatch):
    def warn_once(self):
        """Log a warning only once."""

    monkeypatch.setattr(logging.Logger, "warn_once", warn_once, raising=False)
    assert "logging.Logger.warn_once" not in corpus.documents.__wrapped__()


def test_every_label_names_a_document():
    text = (resources.files(corpus.__package__) / "queries.jsonl").read_text(encoding="utf-8")
    labels = [json.loads(line)["relevant"] for line in text.splitlines()]
    assert labels and all(labels)
    assert set().union(*labels) - corpus.documents().keys() == set()


def test_search_returns_the_best_documents_first():
    results = corpus.search("recursively deleting directory trees", top_k=3)
    assert len(results) == 3
    assert results[0]["id"] == "shutil.rmtree"
    assert results[0]["text"] == corpus.documents()["shutil.rmtree"]
    assert results[0]["score"] > results[1]["score"] >= results[2]["score"]
    assert corpus.search("zzzz") == []


def test_a_rare_term_outweighs_a_common_one_and_ties_go_by_id():
    index = corpus.Bm25Index({"z": "rare", "y": "common", "x": "common", "w": "other"})
    assert [result["id"] for result in index.search("common rare", top_k=5)] == ["z", "x", "y"]


def test_top_k_must_be_positive():
    with pytest.raises(ValueError, match="top_k must be at least 1"):
        corpus.search("split", top_k=0)
