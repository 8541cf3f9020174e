"""The default kind of embedder, which runs a model's ONNX export and needs no PyTorch."""

import hashlib
import os
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from semcache.errors import ModelError
from semcache.semantic.models.embedding import Embedding, Vectors, may_fit, unit
from semcache.semantic.models.threads import holding_exit

# Its official builds report to Microsoft. Only this, set before the import, stops every event.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()  # for Windows, and if the program imported it first

_UNKNOWN = ("[UNK]", "<unk>")
# How a graph names a file of external weights: a protobuf entry with the key "location".
_EXTERNAL_WEIGHTS = b"\x0a\x08location\x12"


class OnnxEmbedder:
    """Takes the mean of the graph's token vectors, or its one vector if it pools by itself."""

    def __init__(self, graph: Path, vocabulary: Path, window: int) -> None:
        self._window = window
        self._tokenizer = Tokenizer.from_file(str(vocabulary))
        # The file may pad and truncate by itself, which would hide a difference late in the text.
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._unknown = {self._tokenizer.token_to_id(token) for token in _UNKNOWN}

        options = onnxruntime.SessionOptions()
        # Callers bring their own threads, and a session with no pool survives a fork.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # no faster, and a fork could catch its lock held
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

        trial = self._tokenizer.encode("a short trial text")
        shape = self._run(trial).shape
        self._is_pooled = len(shape) == 1
        is_per_token = len(shape) == 2 and shape[0] == len(trial)
        if not (self._is_pooled or is_per_token) or shape[-1] < 2 or self._output == "logits":
            raise ModelError(
                f"the model {graph} is no embedder: its first output, {self._output!r}, "
                "is neither a vector for each token nor one for the text"
            )
        self.dimensions: int = shape[-1]

        digest = hashlib.sha256(content := graph.read_bytes())
        digest.update(vocabulary.read_bytes())
        for weights in _external_weights(content, graph.parent):
            with weights.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        pooled = "-pooled" if self._is_pooled else ""
        self.signature = f"onnx-{digest.hexdigest()[:16]}{pooled}"

    def tokenise(self, text: str) -> Encoding | None:
        """Return a text's tokens, or None where `embed` would. This is far quicker than that."""
        if not may_fit(text, self._window):
            return None
        encoding = self._tokenizer.encode(text)
        if all(encoding.special_tokens_mask) or len(encoding) > self._window:
            return None
        return encoding if self._unknown.isdisjoint(encoding.ids) else None

    def embed(self, text: str) -> Embedding | None:
        if (encoding := self.tokenise(text)) is None:
            return None
        states = self._run(encoding)
        if self._is_pooled:
            return Embedding(unit(states))
        words = [at for at, special in enumerate(encoding.special_tokens_mask) if not special]
        pieces = encoding.tokens
        return Embedding(
            unit(states.sum(axis=0)), unit(states[words]), tuple(pieces[at] for at in words)
        )

    def _run(self, encoding: Encoding) -> Vectors:
        # Always a batch of one: an int8 model's vectors move with their neighbours in a batch.
        given = np.array([[encoding.ids], [encoding.attention_mask], [encoding.type_ids]], np.int64)
        feed = dict(zip(("input_ids", "attention_mask", "token_type_ids"), given, strict=True))
        inputs = {name: feed[name] for name in self._inputs}
        with holding_exit():
            batch = self._session.run([self._output], inputs)[0]
        return np.asarray(batch[0], np.float32)


def _external_weights(graph: bytes, folder: Path) -> list[Path]:
    """Return the files, under a graph's folder, that hold weights which the graph only names."""
    if _EXTERNAL_WEIGHTS not in graph:
        return []
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if os.fsencode(path.name) in graph]
