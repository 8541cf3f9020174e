"""A snapshot that format 1 wrote, which every later release must open.

Keep the file as it is. For a new format, add another: python -m tests.stores.test_redis_snapshot
"""

import shutil
import tempfile
import zlib
from pathlib import Path

import pytest

from semcache import Cache
from semcache.driver import SYNC, run
from semcache.options import Options
from semcache.stores.base import Owner
from semcache.stores.redis import RedisStore
from semcache.stores.redis.scripts import ID_LENGTH
from tests.servers import PATIENT, Server

SNAPSHOT = Path(__file__).with_name("format_1.rdb")
ORDER = {"id": "7", "lines": [("pen", 2)], "total": 3.5}
FEED = "a1:v:1"


def get_order(server, answer):
    with Cache(server.url + PATIENT, tenant="acme", user="ann", clock=lambda: 1000.0) as cache:
        cache.declare("get_order", ttl=600, reads=["orders/{id}"])
        return cache.call("get_order", {"id": "7"}, lambda: answer)


@pytest.fixture
def restored(server):
    server.stop()
    shutil.copy(SNAPSHOT, server.folder / "dump.rdb")
    server.start()
    return server


def test_it_can_be_counted_read_and_purged(restored):
    store = RedisStore(restored.url + PATIENT, Options())
    stats = run(store.stats(SYNC, ""))
    assert (stats.entries_by_tool, stats.records) == ({"get_order": 1}, 1)
    assert run(store.read(SYNC, FEED, None, 10)).records == [b"a record"]
    assert run(store.purge(SYNC, Owner("", "acme"))) == 1


def test_its_entry_misses_on_another_server_and_is_replaced(restored):
    assert get_order(restored, "fresh") == "fresh"
    assert get_order(restored, "a miss") == "fresh"


def test_its_entry_hits_on_the_server_that_stored_it(restored):
    """As when workers are upgraded while Redis runs on."""
    client = restored.client
    [key] = client.keys("*:e:*")
    entry, now = client.get(key), client.info()["master_replid"]
    old, new = entry[:ID_LENGTH], str(now).encode()[:ID_LENGTH]
    for token in client.keys("*:[nb]:*"):
        client.set(token, client.get(token).replace(old, new))
    record = entry[ID_LENGTH:].replace(old, new)
    client.set(key, new + record[:1] + zlib.crc32(record[5:]).to_bytes(4) + record[5:])
    assert get_order(restored, "a miss") == ORDER


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        get_order(server, ORDER)
        store = RedisStore(server.url + PATIENT, Options())
        run(store.append(SYNC, FEED, b"a record", Owner("", "acme", "ann"), 1e10, 10))
        for key in server.client.keys():
            server.client.persist(key)
        server.client.save()
        shutil.copy(server.folder / "dump.rdb", SNAPSHOT)
