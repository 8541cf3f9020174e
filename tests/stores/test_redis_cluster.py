import pytest
import redis
import redis.asyncio
from redis.crc import key_slot

from tests.servers import PATIENT, Cluster, eventually
from tests.stores.test_redis import sent  # noqa: F401

TENANTS = [f"tenant{number}" for number in range(20)]


@pytest.fixture
def cluster(tmp_path):
    settings = ("cluster-node-timeout 60000", "repl-diskless-sync-delay 0")
    with Cluster(tmp_path, *settings) as cluster:
        yield cluster


def home(cluster, shop, tenant):
    """The server and slot of a tenant's entry."""
    shop.warm(tenant=tenant)
    space = shop.events[-1].key.partition(":")[0]
    [server] = [server for server in cluster.servers if server.client.keys(f"*{{{space}}}:e:*")]
    return server, key_slot(space.encode())


def test_tenants_spread_and_each_keeps_to_one_slot(cluster_url, shared_cluster, shops):
    shop = shops(cluster_url)
    for tenant in TENANTS:
        shop.warm("pen", tenant)
        shop.warm("ink", tenant)
    keys = [server.client.keys() for server in shared_cluster.servers]
    assert all(keys)
    assert len({key_slot(key) for some in keys for key in some}) == len(TENANTS) + 1  # and public


def test_a_hit_that_spans_slots_is_two_round_trips(cluster_url, shops, sent):  # noqa: F811
    shop = shops(cluster_url)
    shop.warm()
    sent.clear()
    assert shop.hits()
    assert sent == [b"EVALSHA"] * 2
    shop.cache.invalidate("public:catalogue")
    assert not shop.hits()


@pytest.mark.parametrize("module", [redis, redis.asyncio])
def test_a_users_cluster_client(cluster_url, shared_cluster, shops, module, mode):
    seen = set()
    client = module.RedisCluster(
        "127.0.0.1", shared_cluster.servers[1].port, address_remap=lambda at: seen.add(at) or at
    )
    seen.clear()
    assert shops(client, mode=mode).works()
    assert len(seen) == 3


def test_resharding_and_failover(cluster, shops):
    shop, writer = shops(cluster.url + PATIENT), shops(cluster.url + PATIENT)
    source, slot = home(cluster, shop, "acme")
    target = next(server for server in cluster.servers if server is not source)
    ids = {server: server.client.execute_command("CLUSTER", "MYID") for server in cluster.servers}

    target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[source])
    source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[target])
    writer.add("ink")  # half-way, so its keys are split between two servers
    keys = source.client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100)
    source.client.migrate("127.0.0.1", target.port, keys, 0, 10_000, replace=True)
    assert not shop.hits()
    for server in (target, *cluster.servers):
        server.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", ids[target])
    assert writer.works()
    assert home(cluster, shop, "acme")[0] is target

    replica = cluster.add()
    eventually(lambda: Cluster.ready(replica))
    replica.client.execute_command("CLUSTER", "REPLICATE", ids[target])
    eventually(lambda: replica.client.keys("*:e:*"))
    target.stop()
    shop.add()
    replica.client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
    assert shop.works()


@pytest.mark.parametrize("change", ["write", "invalidate"])
def test_a_slot_that_is_half_moved_still_takes_invalidations(cluster, shops, caplog, change):
    reader = shops(cluster.url + PATIENT)
    writer = shops(cluster.url + PATIENT, on_outage="refuse")
    source, slot = home(cluster, reader, "acme")
    target = next(server for server in cluster.servers if server is not source)
    ids = {server: server.client.execute_command("CLUSTER", "MYID") for server in cluster.servers}
    target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[source])
    source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[target])
    assert reader.hits()
    if change == "write":
        writer.add(during=lambda: reader.hits() and pytest.fail("a hit during a write"))
    else:
        writer.stock["acme", "pen"] += 1
        writer.cache.invalidate("items/pen", tenant="acme")
    assert not reader.hits()
    assert not caplog.messages


def test_a_dead_shard_takes_only_its_own_tenants(cluster, shops):
    shop = shops(cluster.url + PATIENT)
    homes = {tenant: home(cluster, shop, tenant)[0] for tenant in TENANTS}
    dead = next(server for server in cluster.servers if not server.client.keys("*catalogue"))
    dead.stop()
    for tenant in TENANTS:
        shop.add("ink", tenant)
    for tenant in TENANTS * 3:
        assert shop.hits("pen", tenant) == (homes[tenant] is not dead)

    alive = next(tenant for tenant in TENANTS if homes[tenant] is not dead)
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in (dead, homes[alive]))
    assert shops(f"redis://{hosts}{PATIENT}").hits("pen", alive)
    dead.start()
    for tenant in TENANTS:
        shop.warm("pen", tenant)
