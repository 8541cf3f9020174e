"""The supported models, as the manifests in models/ describe them, and where their files are."""

import functools
import tomllib
from pathlib import Path
from typing import Literal

import msgspec

from semcache.errors import ModelError

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_VERIFIER = "cross-encoder/nli-deberta-v3-xsmall"


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    hub_id: str
    role: Literal["embedder", "verifier"]
    runtime: Literal["onnx", "torch"]
    files: tuple[str, ...]
    size_mb: int
    window: int  # in tokens
    languages: str
    licence: str
    threshold: float  # an embedder's starting point with the guard; a verifier's passing score


@functools.cache
def manifests() -> dict[str, Manifest]:
    """Every supported model by hub id."""
    package = Path(__file__).parents[2]
    shipped = package / "_data" / "models"
    folder = shipped if shipped.is_dir() else package.parent / "models"
    tables = (tomllib.loads(path.read_text("utf-8")) for path in sorted(folder.glob("*.toml")))
    return {table["hub_id"]: msgspec.convert(table, Manifest) for table in tables}


def manifest_for(name: str) -> Manifest | None:
    """The manifest for a hub id, which may leave out sentence-transformers as its owner."""
    return manifests().get(name) or manifests().get(f"sentence-transformers/{name}")


def downloaded(manifest: Manifest) -> Path | None:
    """The folder of the local hub cache that has all of a model's files, if there is one."""
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(manifest.hub_id, name) for name in manifest.files]
    if not all(isinstance(path, str) for path in paths):
        return None
    return Path(str(paths[0]).removesuffix(str(Path(manifest.files[0]))))


def fetch(manifest: Manifest) -> Path:
    """The folder with a model's files. The network is used only if some are missing."""
    from huggingface_hub import hf_hub_download

    if folder := downloaded(manifest):
        return folder
    try:
        paths = [hf_hub_download(manifest.hub_id, name) for name in manifest.files]
    except Exception as error:
        raise unavailable(manifest.hub_id, error) from error
    return Path(paths[0].removesuffix(str(Path(manifest.files[0]))))


def unavailable(name: str, error: Exception) -> ModelError:
    """The error for a model that won't load, with what to do about it."""
    cause = str(error).strip().partition("\n")[0]
    return ModelError(
        f"the model {name} could not be downloaded or loaded ({type(error).__name__}: {cause}). "
        "Check its name and the network, or get it ahead of time with `semcache models --fetch` "
        "(docs/models.md says how to run offline)"
    )


def needs_extra(name: str) -> ModelError:
    return ModelError(
        f"the model {name} could not be loaded, as it needs PyTorch. "
        "Install semcache-tools again with its [sentence-transformers] extra"
    )
