"""The cross-encoder behind `same_result="relevance"`: it scores how well a text answers a query."""

from collections.abc import Sequence
from typing import Any

from semcache.semantic.models import manifests
from semcache.semantic.models.registry import load_with_torch
from semcache.semantic.models.threads import ForkSafeLock, holding_exit


class Reranker:
    """The loaded model. `slack` is how far a cached result's score may trail a fresh one's."""

    def __init__(self, manifest: manifests.Manifest, device: str | None) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        folder = manifests.fetch(manifest)
        self._window, self.slack = manifest.window, manifest.threshold
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self._model: Any = AutoModelForSequenceClassification.from_pretrained(folder).to(device)
        self._lock = ForkSafeLock()

    @holding_exit()
    def scores(self, query: str, texts: Sequence[str]) -> dict[str, float]:
        """Return each distinct text's relevance to the query, as a logit. Blocks."""
        import torch

        texts = list(dict.fromkeys(texts))
        with self._lock, torch.inference_mode():
            batch = self._tokenizer(
                [query] * len(texts),
                texts,
                padding=True,
                truncation=True,
                max_length=self._window,
                return_tensors="pt",
            )
            logits = self._model(**batch.to(self._model.device)).logits
        return dict(zip(texts, logits[:, 0].tolist(), strict=True))


def load_reranker(device: str | None = None) -> Reranker:
    """Return the process's one copy of the model. Blocks, and raises `ModelError`."""
    return load_with_torch(manifests.DEFAULT_RERANKER, device, lambda each: Reranker(each, device))
