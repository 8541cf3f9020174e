"""Turning `Semantic(model=...)` into an embedder."""

import hashlib
import inspect
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from semcache.errors import ModelError
from semcache.semantic.models import manifests
from semcache.semantic.models.embedding import Embedder, Embedding, may_fit, unit
from semcache.semantic.models.registry import load_once
from semcache.semantic.models.threads import USERS_CODE, holding_exit

__all__ = ["Embedder", "Embedding", "OwnEmbedder", "Remembering", "load_embedder"]

# Where a model's folder may have its ONNX export, in order of preference.
_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_OWN_WINDOW = 256  # we can't see the window of a user's function, so keep to a common one


def load_embedder(model: Any = None, device: str | None = None) -> Embedder:
    """Return the embedder for a hub name, a folder or the user's own object. Blocks.

    Each model is loaded once in a process. Raises `ModelError` if it can't be.
    """
    if model is None:
        model = manifests.DEFAULT_EMBEDDER
    if isinstance(model, Remembering):
        return model.load()
    if not isinstance(model, str | os.PathLike):
        return _adapt(model)
    name = os.path.expanduser(model)
    if os.path.isdir(name):
        name = os.path.realpath(name)
    elif not isinstance(model, str) or os.path.isabs(name) or name.startswith("."):
        raise ModelError(f"the model could not be loaded: there is no folder {name}")
    return load_once((name, device), lambda: _load(name, device))


def _load(name: str, device: str | None) -> Embedder:
    """Load a model with ONNX Runtime if it has an export for that, and otherwise with PyTorch."""
    manifest = manifests.manifest_for(name)
    if manifest and manifest.role != "embedder":
        setting = 'verifier="nli"' if manifest.role == "verifier" else 'same_result="relevance"'
        raise ModelError(f"{name} is a {manifest.role}, not an embedder; use {setting}")
    with manifests.loading(name):
        if os.path.isdir(name):
            embedder = _onnx(Path(name), _OWN_WINDOW) or _torch(name, device)
        elif manifest:
            folder = manifests.fetch(manifest)
            embedder = _onnx(folder, manifest.window) or _torch(str(folder), device)
        else:
            embedder = _torch(name, device)
        embedder.embed("ready")  # fail now, not in a call, and pay for the first run
    return embedder


def _onnx(folder: Path, window: int) -> Embedder | None:
    """Load a folder's ONNX export, or return None if it has no usable one."""
    graph = next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)
    # modules.json may ask for pooling or layers that the bare graph lacks.
    if graph is None or (folder / "modules.json").exists():
        return None
    from semcache.semantic.models.onnx_embedder import OnnxEmbedder

    if (config := folder / "sentence_bert_config.json").exists():
        window = json.loads(config.read_bytes()).get("max_seq_length", window)
    return OnnxEmbedder(graph, folder / "tokenizer.json", window)


def _torch(name: str, device: str | None) -> Embedder:
    if os.path.isdir(name) and not any(Path(name).glob("*.json")):
        raise ModelError(f"the model could not be loaded: the folder {name} holds no model")
    # Each step is slow. They are held one by one, so that an exit waits for only one of them.
    with holding_exit():
        import torch  # noqa: F401
    with holding_exit():
        from semcache.semantic.models.torch_embedder import TorchEmbedder, open_model
    with holding_exit():
        return TorchEmbedder(open_model(name, device))


def _adapt(model: Any) -> Embedder:
    """Wrap the user's own model object or function as an embedder."""
    library = sys.modules.get("sentence_transformers")
    if library and isinstance(model, library.SentenceTransformer):
        from semcache.semantic.models.torch_embedder import TorchEmbedder

        # The embedder keeps the model alive, so no other object can get its id.
        return load_once(id(model), lambda: TorchEmbedder(model))
    methods = (getattr(model, name, None) for name in ("embed", "embed_query", "encode"))
    function = next(filter(callable, methods), model)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ModelError(
            "model must be a hub name, a folder, a plain function from text to a vector, or an "
            f"object with embed, embed_query or encode; got {type(model).__name__}"
        )
    # The documented way for a user to give the signature is an attribute named `fingerprint`.
    return OwnEmbedder(function, getattr(model, "fingerprint", None))


class Remembering:
    """A model that keeps its vectors, so that several replays of one trace embed each text once.

    Without `reuse` it only fills the table, so that its own calls cost what they would in service.
    """

    def __init__(
        self, model: Any, device: str | None, vectors: dict[str, Any], *, reuse: bool
    ) -> None:
        self.model, self._device, self._vectors, self._reuse = model, device, vectors, reuse

    def load(self) -> Embedder:
        """Load the real model, and take on its attributes."""
        self._embedder = load_embedder(self.model, self._device)
        self.signature = self._embedder.signature
        for name in ("dimensions", "tokenise", "may_be_remote"):
            if hasattr(self._embedder, name):
                setattr(self, name, getattr(self._embedder, name))
        return self

    def embed(self, text: str) -> Embedding | None:
        if self._reuse and text in self._vectors:
            kept: Embedding | None = self._vectors[text]
            return kept
        embedding = self._embedder.embed(text)
        self._vectors[text] = embedding and Embedding(embedding.vector)  # only a judge needs more
        return embedding


class OwnEmbedder:
    """Wraps the user's function from a text to a vector, an `Embedding` or None."""

    may_be_remote = True  # it may call a service, so it gets more threads than a local model

    def __init__(self, function: Callable[[str], Any], signature: str | None) -> None:
        self._function = function
        self.signature = str(signature or self._probe())

    def embed(self, text: str) -> Embedding | None:
        if not text.strip() or not may_fit(text, _OWN_WINDOW):
            return None
        with holding_exit(USERS_CODE):
            result = self._function(text)
        if result is None or isinstance(result, Embedding):
            return result
        vector = np.asarray(result, np.float32).ravel()
        return Embedding(unit(vector)) if vector.any() and np.isfinite(vector).all() else None

    def _probe(self) -> str:
        """Make a signature for a model that gave none, by embedding one fixed sentence.

        Only the positions of the largest components count, as rounding noise rarely moves them.
        """
        try:
            probe = self.embed("which model turns this sentence into a vector")
        except LookupError:  # a table of vectors made in advance
            probe = None
        except Exception as error:
            raise ModelError(f"the embedder could not be loaded: it raised {error!r}") from error
        traits: Any = getattr(self._function, "__qualname__", type(self._function).__qualname__)
        if probe:
            largest = np.argsort(-np.abs(probe.vector), kind="stable")[:8]
            traits = len(probe.vector), sorted(largest.tolist())
        return f"own-{hashlib.sha256(repr(traits).encode()).hexdigest()[:16]}"
