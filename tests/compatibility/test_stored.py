"""What earlier releases stored still hits, still invalidates, and still stops a second write."""

import shutil
import zlib

import pytest

from semcache import IdempotencyError
from tests.compatibility import stored
from tests.servers import PATIENT, Server

RELEASES = sorted(path.parent for path in stored.HERE.glob("*/cache.sqlite"))


def adopt(client):
    """Make a snapshot this server's own, as when workers are upgraded while Redis runs on.

    Otherwise its entries would all miss, as they must after a restart.
    """
    tokens, entries = client.keys("semcache:*}:[nbm]:*"), client.keys("semcache:*}:e:*")
    old, new = client.get(tokens[0])[:10], str(client.info()["master_replid"]).encode()[:10]
    for key in tokens + entries:
        value = client.get(key).replace(old, new)
        if key in entries:
            value = value[:11] + zlib.crc32(value[15:]).to_bytes(4) + value[15:]
        client.set(key, value)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


@pytest.fixture(params=["sqlite", "redis"])
def url(request, folder):
    if request.param == "sqlite":
        yield f"sqlite:///{folder}/cache.sqlite"
        return
    with Server(folder, f'dir "{folder}"') as server:
        adopt(server.client)
        yield server.url + PATIENT


@pytest.fixture
def cache(url):
    with stored.opened(url) as cache, stored.caller(cache):
        yield cache


def read(cache, tool):
    return cache.call(tool, stored.READS[tool][0], lambda: "missed")


def test_the_first_release_is_here():
    assert RELEASES[0].name == "0.1"


def test_every_entry_hits(cache):
    stats = cache.stats()
    assert stats.entries_by_tool == dict.fromkeys([*stored.READS, "summary"], 1)
    assert stats.records == 1
    for tool, (_, result) in stored.READS.items():
        assert read(cache, tool) == result
    assert stored.summary(cache, "missed")() == "missed"  # its entry doesn't record its code
    reworded = cache.call("search", {"query": "a refund policy"}, lambda: "missed")
    assert reworded == stored.READS["search"][1]
    assert cache.purge(tenant="acme", user="ann") == 5


def test_every_stamp_invalidates(cache):
    summary = stored.summary(cache, "missed")
    paths = {"order": "orders/7", "cart": "carts", "rate": "public:rates/eur", "search": "docs"}
    for tool, path in paths.items():
        assert read(cache, tool) != "missed"
        cache.invalidate(path)
        assert read(cache, tool) == "missed"
    assert summary() == "missed"


def test_the_ledger_remembers(cache):
    assert cache.call("pay", {"key": "paid", "amount": 5}, pytest.fail) == ("receipt", 1)
    with pytest.raises(IdempotencyError, match="other arguments"):
        cache.call("pay", {"key": "paid", "amount": 6}, pytest.fail)
    with pytest.raises(IdempotencyError, match="raised TimeoutError"):
        cache.call("pay", {"key": "timed out", "amount": 5}, pytest.fail)
