"""The fixtures that hand real Redis servers to tests."""

import pytest

from benchmarks.fixtures.redis_servers import (
    DURABLE,
    INSTALL,
    PATIENT,
    Cluster,
    Server,
    binary,
    eventually,
    free_port,
)

__all__ = [
    "DURABLE",
    "INSTALL",
    "PATIENT",
    "Cluster",
    "Server",
    "binary",
    "eventually",
    "free_port",
]


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("redis"), *DURABLE) as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), *DURABLE) as cluster:
        yield cluster


@pytest.fixture
def server(tmp_path):
    """A server of the test's own, to stop, freeze or configure."""
    with Server(tmp_path) as server:
        yield server


@pytest.fixture
def redis_url(shared_server):
    shared_server.client.flushall()
    return shared_server.url + PATIENT


@pytest.fixture
def cluster_url(shared_cluster):
    for server in shared_cluster.servers:
        server.client.flushall()
    return shared_cluster.url + PATIENT


def _target(request, kind):
    if kind == "memory":
        return None
    if kind == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path')}/cache.db"
    return request.getfixturevalue(f"{kind}_url")


@pytest.fixture(params=["memory", "sqlite", "redis", "cluster"])
def any_store(request):
    """The first argument for `Cache`, for each kind of store, empty."""
    return _target(request, request.param)


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def shared_url(request):
    """Like `any_store`, for the stores that several caches can share."""
    return _target(request, request.param)
