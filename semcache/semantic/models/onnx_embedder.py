"""Mean-pooled sentence vectors from an ONNX export, with no PyTorch."""

import hashlib
import os
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from semcache.semantic.models.embedding import Embedding, may_fit, unit
from semcache.semantic.models.threads import holding_exit

# Its official builds report to Microsoft. Only this, set before the import, stops every event.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()  # for Windows, and if the program imported it first

_UNKNOWN = ("[UNK]", "<unk>")


class OnnxEmbedder:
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
        self._outputs = [self._session.get_outputs()[0].name]

        width = self._session.get_outputs()[0].shape[-1]
        self.dimensions = width if isinstance(width, int) else 0  # a graph may leave it unsaid

        digest = hashlib.sha256(graph.read_bytes())
        digest.update(vocabulary.read_bytes())
        self.fingerprint = f"onnx-{digest.hexdigest()[:16]}"

    def tokenise(self, text: str) -> Encoding | None:
        """A text's tokens, or None where `embed` would give None. Quick."""
        if not may_fit(text, self._window):
            return None
        encoding = self._tokenizer.encode(text)
        if all(encoding.special_tokens_mask) or len(encoding) > self._window:
            return None
        return encoding if self._unknown.isdisjoint(encoding.ids) else None

    def embed(self, text: str) -> Embedding | None:
        if (encoding := self.tokenise(text)) is None:
            return None
        words = [at for at, special in enumerate(encoding.special_tokens_mask) if not special]
        # Always a batch of one: an int8 model's vectors move with their neighbours in a batch.
        given = np.array([[encoding.ids], [encoding.attention_mask], [encoding.type_ids]], np.int64)
        feed = dict(zip(("input_ids", "attention_mask", "token_type_ids"), given, strict=True))
        with holding_exit():
            states = self._session.run(self._outputs, {n: feed[n] for n in self._inputs})[0][0]
        pieces = encoding.tokens
        return Embedding(
            unit(states.sum(axis=0)), unit(states[words]), tuple(pieces[at] for at in words)
        )
