"""Keeping one copy of each model in a process, however many tools and caches use it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from semcache.semantic.models import manifests
from semcache.semantic.models.manifests import Manifest
from semcache.semantic.models.threads import DOWNLOAD, ForkSafeLock, holding_exit

T = TypeVar("T")

_models: dict[Hashable, Any] = {}
_locks: dict[Hashable, ForkSafeLock] = {}  # one each, so that a stuck download holds up no other


def load_once(key: Hashable, load: Callable[[], T]) -> T:
    """Return the model under `key`, loading it if need be. A failure is not remembered."""
    if key not in _models:
        # The thread that has the lock may be downloading, so an exit doesn't wait for it.
        with holding_exit(DOWNLOAD), _locks.setdefault(key, ForkSafeLock()), holding_exit():
            if key not in _models:
                _models[key] = load()
    return _models[key]  # type: ignore[no-any-return]


def load_with_torch(hub_id: str, device: str | None, make: Callable[[Manifest], T]) -> T:
    """Load a PyTorch model that has a manifest, once. Blocks, and raises `ModelError`."""
    manifest = manifests.manifests()[hub_id]

    def load() -> T:
        with manifests.loading(hub_id):
            import torch  # noqa: F401  (before a download that would be of no use)

            return make(manifest)

    return load_once((hub_id, device, "torch"), load)
