import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from semcache import ModelError
from semcache.semantic.models import manifests
from semcache.semantic.models.embedders import load_embedder

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"
TEXTS = ["how do I reset my password", "password reset steps", "flights from Boston to Denver"]


@pytest.fixture(params=[None, ENGLISH], ids=["onnx", "torch"])
def embedder(request):
    return load_embedder(request.param)


def similarities(embedder, texts):
    vectors = np.array([embedder.embed(text).vector for text in texts])
    return vectors @ vectors.T


def default_folder():
    return manifests.fetch(manifests.manifests()[manifests.DEFAULT_EMBEDDER])


def test_gives_unit_vectors_for_the_text_and_each_piece(embedder):
    embedding = embedder.embed("Reset passwords")
    assert embedding.pieces == ("reset", "password", "##s")
    assert embedding.vector.dtype == embedding.tokens.dtype == np.float32
    assert np.linalg.norm(embedding.vector) == pytest.approx(1, abs=1e-5)
    assert np.linalg.norm(embedding.tokens, axis=1) == pytest.approx([1, 1, 1], abs=1e-5)


@pytest.mark.parametrize(
    "text",
    ["", "  ", "\u200b", "word " * 255, "x" * 10**7, "weather in 厦门", "caf\ud800"],
    ids=["empty", "blank", "invisible", "past the window", "huge", "unknown", "surrogate"],
)
def test_refuses_text_that_it_cannot_represent(embedder, text):
    assert embedder.embed(text) is None


def test_sees_a_difference_at_the_end_of_its_window(embedder):
    first, second = (embedder.embed("word " * 253 + last) for last in ("cat", "tax"))
    assert (first.pieces[-1], second.pieces[-1]) == ("cat", "tax")


def test_threads_and_a_forked_child_get_the_same_vector(embedder):
    expected = embedder.embed(TEXTS[0]).vector
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(embedder.embed(TEXTS[0]).vector), daemon=True)
    with ThreadPoolExecutor(4) as pool:
        for embedding in list(pool.map(embedder.embed, TEXTS * 4))[::3]:
            np.testing.assert_allclose(embedding.vector, expected, atol=1e-6)
        child.start()  # while they are idle: a thread that is ending holds a lock of MKL's
    np.testing.assert_allclose(queue.get(timeout=60), expected, atol=1e-5)


def test_onnx_agrees_with_sentence_transformers():
    onnx, torch = load_embedder(), load_embedder(ENGLISH)
    assert min(onnx.embed(text).vector @ torch.embed(text).vector for text in TEXTS) > 0.98
    np.testing.assert_allclose(similarities(onnx, TEXTS), similarities(torch, TEXTS), atol=0.03)
    assert onnx.signature != torch.signature


def test_the_multilingual_model_reads_chinese():
    embedder = load_embedder(MULTILINGUAL, "cpu")
    scores = similarities(embedder, ["怎么重置密码", "如何重置密码", "厦门的天气"])
    assert scores[0, 1] > 0.9 > 0.5 > scores[0, 2]


def test_a_model_is_loaded_once_and_known_by_its_content(tmp_path):
    from sentence_transformers import SentenceTransformer

    assert load_embedder() is load_embedder(manifests.DEFAULT_EMBEDDER)
    shutil.copytree(default_folder(), tmp_path / "copy")
    assert load_embedder(tmp_path / "copy").signature == load_embedder().signature
    own = load_embedder(SentenceTransformer(str(manifests.fetch(manifests.manifest_for(ENGLISH)))))
    assert own.signature == load_embedder(ENGLISH).signature
    assert own.embed("word " * 300) is None


def test_the_default_needs_neither_pytorch_nor_the_network_once_fetched():
    default_folder()
    program = f"""
import socket, sys
socket.socket.connect = socket.getaddrinfo = sys.exit
sys.modules["torch"] = sys.modules["sentence_transformers"] = None
from semcache import ModelError
from semcache.semantic.models.embedders import load_embedder
assert load_embedder().embed("hello")
try:
    load_embedder("{ENGLISH}")
except ModelError as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "[sentence-transformers] extra" in output


def test_a_failed_download_says_so_and_what_to_do(tmp_path):
    program = "from semcache.semantic.models.embedders import load_embedder; load_embedder()"
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    message = done.stderr.decode().splitlines()[-1]
    assert "ModelError: the model Xenova/all-MiniLM-L6-v2 could not be downloaded" in message
    assert "semcache models --fetch" in message


def test_what_is_not_a_model_is_refused(tmp_path):
    for model, cause in [
        (tmp_path, "holds no model"),
        (tmp_path / "absent", "there is no folder"),
        (manifests.DEFAULT_VERIFIER, "not an embedder"),
        (42, "got int"),
    ]:
        with pytest.raises(ModelError, match=cause):
            load_embedder(model)


@pytest.mark.parametrize("method", [None, "embed", "encode", "embed_query"])
def test_takes_a_users_function_or_object(method):
    def function(text):
        return {"zero": [0, 0], "nan": [np.nan, 1], "refused": None}.get(text, [3, 4])

    model = type("Own", (), {method: staticmethod(function)})() if method else function
    embedder = load_embedder(model)
    assert embedder.embed("anything").vector == pytest.approx([0.6, 0.8])
    assert [embedder.embed(text) for text in ("zero", "nan", "refused", "")] == [None] * 4


def test_a_users_function_is_known_by_its_vectors():
    def signature(vector):
        return load_embedder(lambda text: vector).signature

    rising = np.arange(32.0)
    assert signature(rising) == signature(rising + 1e-6) != signature(rising[::-1])
