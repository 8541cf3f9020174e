"""The embedder for any model of the sentence-transformers library, which needs PyTorch."""

import hashlib
import os
from typing import Any

import torch
from sentence_transformers import SentenceTransformer

from semcache.semantic.models import manifests
from semcache.semantic.models.embedding import Embedding, may_fit, unit
from semcache.semantic.models.threads import USERS_CODE, ForkSafeLock, holding_exit

if hasattr(os, "register_at_fork"):
    # OpenMP's threads don't survive a fork, and a child that waits for them hangs.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def open_model(name: str, device: str | None) -> SentenceTransformer:
    """Load from a folder or the local hub cache if possible, and only then from the hub."""
    try:
        return SentenceTransformer(name, device=device, local_files_only=True)
    except (OSError, ValueError):
        with manifests.downloading(USERS_CODE):  # the library downloads and loads in one step
            return SentenceTransformer(name, device=device)


class TorchEmbedder:
    """Wraps a loaded model. Its signature is a hash of a sample of its weights."""

    def __init__(self, model: SentenceTransformer) -> None:
        self._model: Any = model
        self._window = int(min(model.max_seq_length or 512, 8192))
        self._lock = ForkSafeLock()  # the library changes its tokenizer's settings on each call
        self.dimensions = len(self._model.encode("a", show_progress_bar=False))
        digest = hashlib.sha256()
        for weights in model.parameters():
            sample = weights.detach().flatten()[:: max(1, weights.numel() // 4096)]
            digest.update(sample.float().cpu().numpy().tobytes())
        self.signature = f"torch-{digest.hexdigest()[:16]}"

    @holding_exit()
    def embed(self, text: str) -> Embedding | None:
        if not may_fit(text, self._window) or not text.strip():
            return None
        with self._lock:
            if not self._readable(text):
                return None
            output = self._model.encode(text, output_value=None, show_progress_bar=False)
        vector = unit(output["sentence_embedding"].float().cpu().numpy())
        if "token_embeddings" not in output:
            return Embedding(vector)
        tokenizer, ids = self._model.tokenizer, output["input_ids"].tolist()
        special = set(tokenizer.all_special_ids)
        words = [at for at, token in enumerate(ids) if token not in special]
        if not words:
            return None
        tokens = unit(output["token_embeddings"][words].float().cpu().numpy())
        pieces = tokenizer.convert_ids_to_tokens([ids[at] for at in words])
        return Embedding(vector, tokens, tuple(pieces))

    def _readable(self, text: str) -> bool:
        """Return True if a text fits the window and has no unknown token."""
        tokenizer = self._model.tokenizer
        if callable(tokenizer):
            ids = tokenizer(text, truncation=False, verbose=False)["input_ids"]
            unknown = {tokenizer.unk_token_id}
        else:  # a static embedding model has a bare tokenizer
            ids = tokenizer.encode(text).ids
            unknown = {tokenizer.token_to_id("[UNK]"), tokenizer.token_to_id("<unk>")}
        return len(ids) <= self._window and unknown.isdisjoint(ids)
