"""One real server, and what it does to us: restarts, eviction, damage and silence."""

import asyncio
import gc
import logging
import os
import time

import pytest

from semcache import Cache
from semcache.driver import ASYNC, SYNC, run
from semcache.errors import StoreError
from semcache.options import Options
from semcache.stores.base import Entry, Owner
from semcache.stores.redis import RedisStore
from semcache.stores.redis.node import CONNECTIONS_PER_LOOP, Node
from tests.servers import PATIENT, Server, eventually


@pytest.fixture
def sent(monkeypatch):
    """The names of the commands that our connections send."""
    names, send = [], Node.send

    def spy(self, io, command, *rest):
        names.append(command[0])
        return send(self, io, command, *rest)

    monkeypatch.setattr(Node, "send", spy)
    return names


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(("autocommit", "to_end_the_session"), [(True, 0), (False, 1)])
def test_a_hit_is_one_round_trip_and_a_write_two(
    redis_url, shops, sent, mode, autocommit, to_end_the_session
):
    shop = shops(redis_url, mode=mode, autocommit=autocommit)
    assert shop.works()
    sent.clear()
    assert shop.hits()
    assert sent == [b"EVALSHA"]
    shop.add()
    assert sent == [b"EVALSHA"] * (3 + to_end_the_session)


def test_every_key_has_the_prefix_and_expires_and_nothing_scans(server, shops):
    def check():
        keys = server.client.keys()
        assert keys
        assert all(key.startswith(b"app:{") and server.client.pttl(key) > 0 for key in keys)

    shop = shops(server.url + PATIENT, prefix="app")
    shop.warm()
    store = RedisStore(server.url + PATIENT, Options(prefix="app"))
    run(store.append(SYNC, "a1:v:1", b"record", Owner(""), 1e300, 10))
    run(store.lock(SYNC, "a1:f:1", "holder", 600))
    assert "cmdstat_scan" not in server.client.info("commandstats")
    shop.add(during=check)
    check()


def test_prefixes_keep_applications_apart(redis_url, shops):
    others = [shops(redis_url, prefix=prefix) for prefix in ("ab", "a", "a*:x")]
    odd = shops(redis_url, prefix="a*")
    for shop in (*others, odd):
        assert not shop.hits()
    assert odd.cache.purge() == 1
    assert all(shop.hits() for shop in others)


def test_a_write_runs_the_same_commands_at_any_size(server):
    from tests.stores.write_cost import commands_of_a_write, fill, writer

    cache, write = writer(server.url + PATIENT)
    counts = []
    for size in (10, 500):
        fill(server.client, cache, size)
        assert cache.stats().entries == size
        counts.append(commands_of_a_write(server.client, write))
    assert counts[0] == counts[1] > 0


def test_a_restart_from_a_snapshot_brings_nothing_back(server, shops, mode):
    reader, writer = shops(server.url + PATIENT, mode=mode), shops(server.url + PATIENT)
    reader.warm()
    server.client.save()
    writer.add()
    server.restart()
    assert server.client.keys("*:e:*")
    assert not reader.hits()
    assert reader.hits()  # its dead connection was replaced with no outage


def test_a_read_that_spans_a_restart_is_not_stored(server):
    store = RedisStore(server.url + PATIENT, Options())
    stamps = run(store.stamp(SYNC, ["a1:n:"], 600))
    server.client.save()
    run(store.delete(SYNC, ["a1:n:"]))
    server.restart()
    assert not run(store.put(SYNC, "a1:e:1", Entry(b"", stamps, 0, 1, Owner("")), 600))
    assert run(store.stamp(SYNC, ["a1:n:"], 600)) != stamps


def test_a_lagging_replica_serves_nothing_before_or_after_promotion(server, shops, tmp_path):
    server.client.config_set("repl-diskless-sync-delay", 0)
    with Server(tmp_path, f"replicaof 127.0.0.1 {server.port}") as replica:
        eventually(lambda: replica.client.info()["master_link_status"] == "up")
        writer, reader = shops(server.url + PATIENT), shops(replica.url + PATIENT)
        writer.warm()
        eventually(lambda: replica.client.keys("*:e:*"))
        assert not reader.hits()
        replica.client.replicaof("NO", "ONE")
        writer.add()
        reader.warm()


def test_script_flush_costs_nothing(redis_url, shared_server, shops, mode):
    shop = shops(redis_url, mode=mode)
    shop.warm()
    shared_server.client.script_flush()
    assert shop.hits()


def test_a_full_server_still_serves_and_invalidates(server, shops, caplog):
    reader, writer = shops(server.url + PATIENT), shops(server.url + PATIENT, on_outage="refuse")
    reader.warm()
    reader.warm("ink")
    server.client.config_set("maxmemory", 1)
    writer.add()
    assert [reader.hits() for _ in range(5)] == [False] * 5
    assert reader.hits("ink")
    assert len(warnings(caplog)) == 1
    server.client.config_set("maxmemory", 0)
    assert reader.works()


def test_a_damaged_or_unknown_entry_is_a_miss_and_is_replaced(redis_url, shared_server, shops):
    shop, client = shops(redis_url), shared_server.client
    shop.warm()
    [key] = client.keys("*:e:*")
    good = client.get(key)
    flipped = [good[:at] + bytes([good[at] ^ 3]) + good[at + 1 :] for at in range(0, len(good), 2)]
    for value in [b"", b"junk", good[:12], good[:-1], good + b"\x00", *flipped]:
        client.set(key, value)
        assert not shop.hits()
        assert shop.hits()
    client.delete(key)
    client.hset(key, "another", "type")
    assert not shop.hits()
    assert shop.hits()


def test_purged_text_is_in_no_snapshot(server):
    server.client.config_set("rdbcompression", "no")
    store = RedisStore(server.url + PATIENT, Options())
    for user in ("bob", "ann", "bob"):
        run(store.append(SYNC, "a1:v:1", f"{user} asked".encode(), Owner("", "t", user), 600, 9))
    run(store.purge(SYNC, Owner("", "t", "ann")))
    server.client.save()
    snapshot = (server.folder / "dump.rdb").read_bytes()
    assert b"bob asked" in snapshot
    assert b"ann asked" not in snapshot


def test_a_frozen_server_is_waited_for_twice_and_caching_resumes(
    server, shops, monkeypatch, caplog, mode
):
    shop = shops(server.url, mode=mode)
    shop.warm()
    caplog.clear()
    waits, get = [], RedisStore.get
    monkeypatch.setattr(RedisStore, "get", lambda *args: waits.append(1) or get(*args))
    with server.frozen():
        assert not any(shop.hits() for _ in range(50))
        assert len(waits) <= 2
        shop.add()
        assert len(warnings(caplog)) == 1
    shop.warm()


def test_an_idle_writer_delivers_its_backlog(server, shops):
    writer, reader = shops(server.url), shops(server.url + PATIENT)
    reader.warm()
    server.client.execute_command("ACL SETUSER default -evalsha")
    writer.add()
    server.client.execute_command("ACL SETUSER default +evalsha")
    eventually(lambda: reader.count() == 1)


def test_a_cache_starts_and_runs_with_its_server_down(server, shops, mode):
    server.stop()
    shop, strict = shops(server.url, mode=mode), shops(server.url, mode=mode, on_outage="refuse")
    shop.add()
    with pytest.raises(StoreError, match="not run"):
        strict.add()
    with pytest.raises(StoreError, match="acknowledged"):
        strict.cache.invalidate("items", tenant="acme")
    with pytest.raises(StoreError):
        shop.cache.purge()
    assert shop.count() == strict.count() == 1
    server.start()
    assert shop.works()


async def test_many_callers_share_a_few_connections(server):
    store = RedisStore(server.url + PATIENT, Options())
    tokens = [f"a1:n:{number}" for number in range(200)]
    stamps = await asyncio.gather(*(store.stamp(ASYNC, [token], 600) for token in tokens))
    assert [next(iter(stamp)) for stamp in stamps] == tokens
    assert len(server.client.client_list()) <= CONNECTIONS_PER_LOOP + 1


async def test_a_cancelled_call_leaves_no_reply_for_the_next(server):
    store = RedisStore(server.url + PATIENT, Options())
    stamps = await store.stamp(ASYNC, ["a1:n:"], 600)
    with server.frozen(), pytest.raises(TimeoutError):
        await asyncio.wait_for(store.stamp(ASYNC, ["a1:n:other"], 600), 0.05)
    assert await store.stamp(ASYNC, ["a1:n:"], 600) == stamps


async def test_a_blocked_loop_is_not_an_outage(server):
    store = RedisStore(server.url, Options(store_timeout=1.0))
    await store.get(ASYNC, "a1:e:1")
    with server.frozen():
        waiting = asyncio.create_task(store.get(ASYNC, "a1:e:1"))
        await asyncio.sleep(0)
        time.sleep(1.1)
    assert await waiting is None


def test_connections_end_with_their_loop_and_with_the_cache(server, shops):
    shop = shops(server.url + PATIENT, mode="async")
    gc.disable()
    try:
        assert shop.works()
        shop.mode = "sync"
        assert shop.hits()
        shop.cache.close()
        eventually(lambda: len(server.client.client_list()) == 1)
    finally:
        gc.enable()


async def test_a_forked_child_has_its_own_connections(redis_url):
    cache = Cache(redis_url, tenant="acme", user="ann")
    cache.declare("echo", ttl=600)

    async def echo(numbers):
        for number in numbers:
            assert cache.call("echo", {"n": number}, lambda n=number: n) == number
            assert await cache.acall("echo", {"n": number}, lambda: "a miss") == number

    await echo([0])
    if (child := os.fork()) == 0:
        try:
            asyncio.run(echo(range(100, 150)))
            cache.close()
            gc.collect()
            os._exit(0)
        finally:
            os._exit(1)
    await echo(range(50))
    assert os.waitpid(child, 0)[1] == 0
    await echo(range(100, 110))
