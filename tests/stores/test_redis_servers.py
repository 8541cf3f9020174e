"""What managed and other servers answer: refusals, demotions and rules for scripts."""

import asyncio
import socket

from redis.exceptions import NoScriptError

from semcache.driver import SYNC, run
from semcache.options import Options
from semcache.stores.base import MAX_STAMPS, Entry, Owner
from semcache.stores.opening import open_store
from semcache.stores.redis import RedisStore, server_ids
from semcache.stores.redis.node import Node
from tests.servers import PATIENT, Cluster, Server, eventually, free_port
from tests.stores.test_redis import sent  # noqa: F401

NO_INFO = "user app on >secret ~* +@all -info"


def as_app(url):
    return url.replace("//", "//app:secret@") + PATIENT


def test_a_demoted_master_is_left_for_the_one_that_its_name_now_leads_to(
    server, tmp_path, shops, monkeypatch, mode
):
    leads_to, look_up = [server.port], socket.getaddrinfo

    def by_name(host, port, *rest):
        return look_up("127.0.0.1", leads_to[0] if host == "localhost" else port, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", by_name)
    url = f"redis://localhost:{server.port}{PATIENT}"
    with Server(tmp_path) as successor, asyncio.Runner() as loop:
        old, new = shops(url, on_outage="refuse", tenant="acme", user="ann"), shops(url)

        def write():
            call = ("add", {"item": "pen"}, lambda: old.stock.update([("acme", "pen")]))
            old.cache.call(*call) if mode == "sync" else loop.run(old.cache.acall(*call))

        write()
        server.client.replicaof("127.0.0.1", successor.port)
        leads_to[0] = successor.port
        new.warm()
        write()
        assert not new.hits()


def test_a_server_that_refuses_invalidations_serves_no_hits(server, shops, mode):
    reader, writer = shops(server.url + PATIENT, mode=mode), shops(server.url + PATIENT)
    reader.warm()
    server.client.config_set("min-replicas-to-write", 1)
    writer.add()
    assert not reader.hits()
    server.client.config_set("min-replicas-to-write", 0)
    assert writer.works()
    reader.warm()


def test_a_server_that_cannot_save_serves_no_hits(server, shops):
    reader, writer = shops(server.url + PATIENT), shops(server.url + PATIENT)
    reader.warm()
    (server.folder / "dump.rdb").mkdir()
    server.client.config_set("save", "3600 1")
    server.client.bgsave()
    eventually(lambda: server.client.info()["rdb_last_bgsave_status"] == "err")
    writer.add()
    assert not reader.hits()
    server.client.config_set("save", "")
    assert writer.works()


def test_without_info_workers_share_entries_and_a_restart_brings_nothing_back(
    tmp_path,
    shops,
    sent,  # noqa: F811
    mode,
):
    with Server(tmp_path, NO_INFO) as server:
        one, two = (shops(as_app(server.url), mode=mode) for _ in range(2))
        assert one.works()
        assert two.hits()
        sent.clear()
        assert two.hits()
        assert sent == [b"EVALSHA"]
        assert all(server.client.ttl(key) > 0 for key in server.client.keys("*"))
        for first in (one, shops(as_app(server.url), mode=mode)):
            two.warm()
            server.client.save()
            one.add()
            server.restart()
            assert not first.hits()
            assert two.hits()
        assert one.cache.purge() == 1


def test_without_info_a_lagging_replica_serves_nothing(tmp_path, shops):
    with (
        Server(tmp_path, NO_INFO, "repl-diskless-sync-delay 0") as master,
        Server(tmp_path, NO_INFO, f"replicaof 127.0.0.1 {master.port}") as replica,
    ):
        writer, reader = shops(as_app(master.url)), shops(as_app(replica.url))
        writer.warm()
        eventually(lambda: replica.client.keys("*:e:*"))
        assert not reader.hits()
        replica.client.replicaof("NO", "ONE")
        writer.add()
        reader.warm()


def test_without_info_workers_agree_again_after_an_eviction(tmp_path, shops, monkeypatch):
    monkeypatch.setattr(server_ids, "RECHECK_SECONDS", 0.0)
    with Server(tmp_path, NO_INFO) as server:
        one, two = shops(as_app(server.url)), shops(as_app(server.url))
        one.warm()
        server.client.delete(*server.client.keys("*:id"))
        two.warm()
        assert one.hits()


def test_without_info_on_a_cluster(tmp_path, shops):
    with Cluster(tmp_path, NO_INFO) as cluster:
        one, two = shops(as_app(cluster.url)), shops(as_app(cluster.url))
        for tenant in "abcdefgh":
            one.warm(tenant=tenant)
            assert two.hits(tenant=tenant)
            two.add(tenant=tenant)
            assert not one.hits(tenant=tenant)


def test_one_address_before_several_shards(tmp_path, shops):
    user = "user app on >secret ~* +@all -cluster"
    with Server(tmp_path, "cluster-enabled yes", f"cluster-port {free_port()}", user) as server:
        server.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: Cluster.ready(server))
        assert shops(as_app(server.url)).works()


# Makes Redis answer as Dragonfly is documented to.
DECLARED_ONLY = b"""
local real, declared = redis, {}
for _, key in ipairs(KEYS) do declared[key] = true end
local function strict(call, refuse)
  return function(command, key, ...)
    if command == 'TIME' then return call(command) end
    if command == 'INFO' or declared[key] then return call(command, key, ...) end
    return refuse({err = 'ERR script tried accessing undeclared key'})
  end
end
local redis = setmetatable(
  {call = strict(real.call, error), pcall = strict(real.pcall, function(e) return e end)},
  {__index = real})
"""


def test_a_server_that_refuses_undeclared_keys(redis_url, shops, monkeypatch, caplog):
    send = Node.send

    def strictly(self, io, command, *rest):
        if command[0] == b"EVALSHA":
            raise NoScriptError
        if command[0] == b"EVAL":
            command = [b"EVAL", command[1].replace(b"\n", DECLARED_ONLY, 1), *command[2:]]
        return send(self, io, command, *rest)

    monkeypatch.setattr(Node, "send", strictly)
    shop = shops(redis_url)
    assert shop.works()
    shop.cache.invalidate("public:catalogue")
    assert not shop.hits()
    store = RedisStore(redis_url, Options())
    stamps = run(store.stamp(SYNC, ["a1:n:"], 600))
    run(store.suspend(SYNC, ["a1:n:"], "writer", 600))
    run(store.resume(SYNC, ["a1:n:"], "writer"))
    assert run(store.stamp(SYNC, ["a1:n:"], 600)) == stamps
    assert shop.cache.purge() == 1
    assert not caplog.messages


def test_no_script_takes_work_without_bound(redis_url, monkeypatch):
    store, widths, send = open_store(redis_url, Options(), float), [], Node.send

    def spy(self, io, command, *rest):
        widths.append(len(command))
        return send(self, io, command, *rest)

    monkeypatch.setattr(Node, "send", spy)
    tokens = [f"a1:b:{number}" for number in range(MAX_STAMPS + 1)]
    stamps = run(store.stamp(SYNC, tokens, 600))
    assert not run(store.put(SYNC, "a1:e:1", Entry(b"", stamps, 0, 1, Owner("")), 600))
    run(store.delete(SYNC, tokens))
    assert max(widths) < MAX_STAMPS / 4
