import pytest
import redis

from examples import redis_stream_invalidation as example
from semcache import Cache
from semcache.errors import StoreError
from tests.servers import PATIENT


@pytest.fixture
def client(server):
    with redis.Redis.from_url(server.url, decode_responses=True) as client:
        example.join(client)
        example.join(client)
        yield client


@pytest.fixture
def consume(server, client):
    with Cache(server.url + PATIENT, on_outage="refuse") as cache:
        yield lambda consumer="one": example.consume(client, cache, consumer, wait_ms=1)


def publish(client, **fields):
    client.xadd(example.STREAM, fields)


def test_events_invalidate_what_they_name(server, client, consume, shops):
    shop = shops(server.url + PATIENT)
    shop.warm("pen")
    shop.warm("ink")
    publish(client, nothing="useful")
    publish(client, path="items/ink")  # no tenant
    publish(client, tenant="acme", path="items/pen")
    consume()
    consume()
    assert (shop.hits("pen"), shop.hits("ink")) == (False, True)
    assert client.xpending(example.STREAM, example.GROUP)["pending"] == 0


def test_an_event_waits_until_the_store_has_it(client, consume, monkeypatch):
    monkeypatch.setattr(example, "CLAIM_AFTER_MS", 0)
    publish(client, tenant="acme", path="items/pen")
    client.execute_command("ACL SETUSER default -evalsha")
    with pytest.raises(StoreError):
        consume()
    assert client.xpending(example.STREAM, example.GROUP)["pending"] == 1
    client.execute_command("ACL SETUSER default +evalsha")
    consume("another")
    assert client.xpending(example.STREAM, example.GROUP)["pending"] == 0


def test_events_trimmed_unread_purge_the_cache_once(server, client, consume, shops):
    shop = shops(server.url + PATIENT)
    for _ in range(2):
        shop.warm()
        publish(client, tenant="acme", path="items/pen")
        publish(client, tenant="acme", path="items/ink")
        client.xtrim(example.STREAM, maxlen=1, approximate=False)
        consume()
        assert not shop.hits()
        consume()
        assert shop.hits()
