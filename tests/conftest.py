"""The fixtures and settings that all tests share."""

import functools

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Harness

pytest_plugins = ["tests.pace", "tests.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["sync", "async"])
def mode(request):
    """Runs a test twice: with sync tools, and with async ones."""
    return request.param


@pytest.fixture
def app(mode):
    """A memory cache for one user."""
    harness = Harness(mode, tenant="acme", user="u1")
    with harness.cache:
        yield harness


@pytest.fixture
def stored_app(mode, any_store):
    """A cache for one user, on each kind of store in turn."""
    harness = Harness(mode, any_store, tenant="acme", user="u1", store_timeout=10)
    with harness.cache:
        yield harness


@pytest.fixture(scope="module")
def shared_embeddings():
    """Embeds each text only once, for a module whose tests score the same texts many times."""
    from semcache.semantic.models.onnx_embedder import OnnxEmbedder

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxEmbedder, "embed", functools.cache(OnnxEmbedder.embed))
        yield
