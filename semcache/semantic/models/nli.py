"""The built-in verifier, `verifier="nli"`, which is a natural language inference model.

Two texts ask the same if each entails the other.
"""

import re
import unicodedata
from pathlib import Path
from typing import Any

from semcache.reasons import Reason
from semcache.semantic.models import manifests
from semcache.semantic.models.embedding import may_fit
from semcache.semantic.models.registry import load_with_torch
from semcache.semantic.models.reordering import worst_move
from semcache.semantic.models.threads import ForkSafeLock

_SENTENCE = 10  # words; the model learned from sentences, and most queries are fragments
# The stricter scores that a pair needs where the model is less reliable.
_FOR_FRAGMENTS = 0.95
_FOR_A_LONE_MOVE = 0.99
_SYMBOL = re.compile(r"[*$<>=+#%@|^~]")
_TRIAL = "the dog followed a child into the park", "a dog and a child were playing in the park"


class Entailment:
    """The loaded model. Call it with two texts to get a score from 0 to 1."""

    def __init__(self, folder: Path, window: int, device: str | None) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self._window = window
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self._model: Any = AutoModelForSequenceClassification.from_pretrained(folder).to(device)
        self._entailed = self._model.config.label2id["entailment"]
        self._lock = ForkSafeLock()
        # `_narrow` relies on the library's internals, so check that it leaves a score unchanged.
        self._narrows = False
        expected = self(*_TRIAL)  # also pays for the first run, which could miss a deadline
        self._narrows = True
        if abs(self(*_TRIAL) - expected) > 1e-4:
            raise RuntimeError("this version of transformers runs DeBERTa in an unknown way")

    def __call__(self, a: str, b: str) -> float:
        """Return the chance of entailment in the weaker direction, or 0 for unreadable text."""
        import torch

        if not may_fit(a + b, self._window) or not _latin(a + b):
            return 0.0
        with self._lock, torch.inference_mode():
            texts = [f"{a}.", f"{b}."]  # it reads a query better as a sentence
            batch = self._tokenizer(texts, texts[::-1], padding=True, return_tensors="pt")
            ids = batch["input_ids"]
            if ids.shape[1] > self._window or self._tokenizer.unk_token_id in ids:
                return 0.0
            if self._narrows:
                _narrow(self._model.deberta.encoder, ids.shape[1])
            logits = self._model(**batch.to(self._model.device)).logits
            return float(logits.softmax(-1)[:, self._entailed].min())


def score_needed(a: str, b: str, doubt: Reason) -> float | None:
    """Return the score that settles the guard's doubt, or None if the model can't be trusted to.

    It judges a change of wording well. It overlooks symbols, letter case, parts that trade places
    and, in a fragment, tense and who does what to whom.
    """
    fragment = min(len(a.split()), len(b.split())) < _SENTENCE
    if doubt != "words_differ" and (fragment or doubt not in ("order_differs", "roles_differ")):
        return None
    move = worst_move(a, b)
    if move == "trade" or sorted(_SYMBOL.findall(a)) != sorted(_SYMBOL.findall(b)):
        return None
    if move:
        return _FOR_A_LONE_MOVE
    if fragment:
        return _FOR_FRAGMENTS
    return manifests.manifests()[manifests.DEFAULT_VERIFIER].threshold


def _narrow(encoder: Any, length: int) -> None:
    """Speed the model up, by keeping only the relative positions that this length can use.

    Each layer projects all 512 of them on each run, which is most of the work for a short text.
    """
    middle = encoder.position_buckets
    span = min(length, middle)
    table = type(encoder).get_rel_embedding(encoder)[middle - span : middle + span]
    encoder.get_rel_embedding = lambda: table
    for layer in encoder.layer:
        layer.attention.self.pos_ebd_size = span


def _latin(text: str) -> bool:
    """Return True if every letter is of the Latin script, the only one the model has learned."""
    letters = filter(str.isalpha, text)
    return text.isascii() or all("LATIN" in unicodedata.name(letter, "") for letter in letters)


def load_entailment(device: str | None = None) -> Entailment:
    """Return the process's one copy of the model. Blocks, and raises `ModelError`."""

    def make(manifest: manifests.Manifest) -> Entailment:
        return Entailment(manifests.fetch(manifest), manifest.window, device)

    return load_with_torch(manifests.DEFAULT_VERIFIER, device, make)
