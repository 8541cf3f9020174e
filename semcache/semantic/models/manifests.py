"""The supported models, as the manifests in models/ describe them, and where their files are."""

import functools
import logging
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from semcache.errors import ModelError
from semcache.semantic.models.threads import DOWNLOAD, holding_exit

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_VERIFIER = "cross-encoder/nli-deberta-v3-xsmall"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

log = logging.getLogger("semcache")
downloads: set[object] = set()  # has one member for each download that is under way


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The description of one supported model, read from its TOML file."""

    format: Literal[1]
    hub_id: str
    role: Literal["embedder", "verifier", "reranker"]
    runtime: Literal["onnx", "torch"]
    files: tuple[str, ...]
    size_mb: int
    window: int  # in tokens
    languages: str
    licence: str
    # An embedder's starting point with the guard, a verifier's passing score, or the logits by
    # which a reranker lets a cached result trail a fresh one.
    threshold: float
    revision: str = "main"  # a commit, so that the files can't change under a calibration


@functools.cache
def manifests() -> dict[str, Manifest]:
    """Return every supported model's manifest, by hub id."""
    package = Path(__file__).parents[2]
    shipped = package / "_data" / "models"
    folder = shipped if shipped.is_dir() else package.parent / "models"
    tables = (tomllib.loads(path.read_text("utf-8")) for path in sorted(folder.glob("*.toml")))
    return {table["hub_id"]: msgspec.convert(table, Manifest) for table in tables}


def manifest_for(name: str) -> Manifest | None:
    """Return the manifest for a hub id, which may leave out sentence-transformers as its owner."""
    return manifests().get(name) or manifests().get(f"sentence-transformers/{name}")


def downloaded(manifest: Manifest, revision: str | None = None) -> Path | None:
    """Return a model's folder in the local hub cache, or None if any of its files is missing."""
    from huggingface_hub import try_to_load_from_cache

    at = revision or manifest.revision
    paths = [try_to_load_from_cache(manifest.hub_id, name, revision=at) for name in manifest.files]
    if not all(isinstance(path, str) for path in paths):
        return None
    return Path(str(paths[0]).removesuffix(str(Path(manifest.files[0]))))


def fetch(manifest: Manifest) -> Path:
    """Return the folder with a model's files, downloading them only if some are missing."""
    from huggingface_hub import hf_hub_download

    if folder := downloaded(manifest):
        return folder
    try:
        with downloading():
            paths = [
                hf_hub_download(manifest.hub_id, name, revision=manifest.revision)
                for name in manifest.files
            ]
    except Exception as error:
        if folder := downloaded(manifest, "main"):  # as in an offline image that was built earlier
            log.warning(
                "%s: the pinned revision is out of reach; using %s", manifest.hub_id, folder
            )
            return folder
        raise unavailable(manifest.hub_id, error) from error
    with holding_exit():  # which stops the load here if an exit began meanwhile
        return Path(paths[0].removesuffix(str(Path(manifest.files[0]))))


@contextmanager
def downloading(hold_exit: float = DOWNLOAD) -> Iterator[None]:
    """Mark a block as waiting for the hub, which may never answer.

    Meanwhile calls wait less long for their model, and an exit waits only `hold_exit` seconds.
    """
    downloads.add(mark := object())
    try:
        with holding_exit(hold_exit):
            yield
    finally:
        downloads.discard(mark)


def unavailable(name: str, error: Exception) -> ModelError:
    """Build the error for a model that won't load, which says what to do about it."""
    cause = str(error).strip().partition("\n")[0]
    return ModelError(
        f"the model {name} could not be downloaded or loaded ({type(error).__name__}: {cause}). "
        "Check its name and the network, or get it ahead of time with `semcache models --fetch` "
        "(docs/guides/models.md says how to run offline)"
    )


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn any failure to load a model into a `ModelError` that says what to do."""
    try:
        yield
    except ModelError:
        raise
    except ImportError as error:
        raise ModelError(
            f"the model {name} could not be loaded, as it needs PyTorch. "
            "Install semcache-tools again with its [sentence-transformers] extra"
        ) from error
    except Exception as error:
        raise unavailable(name, error) from error
