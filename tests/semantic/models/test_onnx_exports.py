"""ONNX exports of other shapes than the default model's, as tiny graphs run by the real runtime."""

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from semcache import Cache, ModelError, Semantic
from semcache.semantic.models.embedders import load_embedder

WORDS = ["[UNK]", "ready", "tea", "price", "bus", "times"]
AT_RIGHT_ANGLES = np.eye(len(WORDS), dtype="<f4")
FLOAT, INT64 = 1, 7


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    """One protobuf field, with its number from onnx.proto."""
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def port(number, name, kind):
    return field(number, field(1, name), field(2, field(1, field(1, kind))))


def export(folder, table=AT_RIGHT_ANGLES, *, mean_over=(), output="out", weights_file=None):
    """Save a model that looks each token up in `table`, and averages over the given axes."""
    (folder / "onnx").mkdir(parents=True)
    data = field(9, table.tobytes())
    if weights_file:
        (folder / "onnx" / weights_file).parent.mkdir(exist_ok=True)
        (folder / "onnx" / weights_file).write_bytes(table.tobytes())
        data = field(13, field(1, "location"), field(2, weights_file)) + field(14, 1)
    sizes = [field(1, size) for size in table.shape]
    last_step = [field(4, "Identity")]
    if mean_over:
        last_step = [
            field(4, "ReduceMean"),
            field(5, field(1, "axes"), *(field(8, axis) for axis in mean_over), field(20, 7)),
            field(5, field(1, "keepdims"), field(3, 0), field(20, 2)),
        ]
    graph = [
        field(1, field(1, "table"), field(1, "input_ids"), field(2, "rows"), field(4, "Gather")),
        field(1, field(1, "rows"), field(2, output), *last_step),
        field(2, "lookup"),
        field(5, *sizes, field(2, FLOAT), field(8, "table"), data),
        port(11, "input_ids", INT64),
        port(12, output, FLOAT),
    ]
    model = field(1, 8) + field(7, *graph) + field(8, field(2, 13))
    (folder / "onnx" / "model.onnx").write_bytes(model)
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def test_an_export_that_pools_by_itself_gives_the_same_vectors(tmp_path):
    pooled = load_embedder(export(tmp_path / "pooled", mean_over=[1]))
    plain = load_embedder(export(tmp_path / "plain"))
    assert pooled.dimensions == plain.dimensions == len(WORDS)
    assert pooled.embed("tea price").vector == pytest.approx(plain.embed("tea price").vector)


def test_a_pooled_export_serves_only_similar_texts(tmp_path):
    cache = Cache(tenant="t", user="u")
    model = str(export(tmp_path, mean_over=[1]))
    cache.declare("search", ttl=60, semantic=Semantic("q", model=model, guard=False))
    cache.load_models()
    asked = ["tea price", "bus times", "price tea"]
    served = [cache.call("search", {"q": q}, lambda q=q: q) for q in asked]
    assert served == ["tea price", "bus times", "tea price"]


@pytest.mark.parametrize(
    "shape",
    [
        {"mean_over": [1, 2]},
        {"mean_over": [1], "table": AT_RIGHT_ANGLES[:, :1]},
        {"mean_over": [1], "output": "logits"},
    ],
    ids=["a number", "one score", "a classifier"],
)
def test_a_graph_that_gives_no_vector_is_refused(tmp_path, shape):
    with pytest.raises(ModelError, match="is no embedder"):
        load_embedder(export(tmp_path, **shape))


@pytest.mark.parametrize("name", ["model.onnx_data", "weights/table.bin"])
def test_external_weights_are_part_of_the_signature(tmp_path, name):
    def signature(folder, table):
        return load_embedder(export(tmp_path / folder, table, weights_file=name)).signature

    first, copy = signature("first", AT_RIGHT_ANGLES), signature("copy", AT_RIGHT_ANGLES)
    assert first == copy != signature("other", AT_RIGHT_ANGLES[::-1])
