"""`stats`, `invalidate` and `purge`, against stores that a cache has filled."""

import json
import sys
import time

import pytest
import redis

from semcache import Cache, IdempotencyError
from semcache.cli.main import main
from tests.cli.commands import semcache
from tests.semantic.tier_support import Worker, direction
from tests.servers import Server

COMMANDS = [["stats"], ["invalidate", "orders", "--tenant", "acme"], ["purge", "--all"]]


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command in this process, and gives its exit code, output and errors."""

    def run(*args):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["semcache", *map(str, args)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def ask(command):
    def run(*args):
        code, out, err = command(*args, "--json")
        assert code == 0, err
        return json.loads(out)

    return run


def shop(url, **options):
    cache = Cache(url, store_timeout=10, **options)
    cache.declare("order", ttl=600, reads=["orders/{id}"])
    cache.declare("rate", ttl=600, scope="public", reads=["public:rates"])
    return cache


def read(cache, answer, tool="order", id=1, tenant="acme", user="ann"):
    with cache.session(tenant=tenant, user=user):
        return cache.call(tool, {"id": id}, lambda: answer)


def test_stats_and_purge_by_tenant_user_and_tool(shared_url, ask):
    with shop(shared_url) as cache, shop(shared_url, namespace="other") as other:
        for tenant in ("acme", "globex"):
            for user in ("ann", "bob", "cy"):
                read(cache, "old", tenant=tenant, user=user)
        read(cache, "old", "rate")
        read(other, "old")
        stats = ask("stats", "--store", shared_url)
        assert (stats["entries"], stats["entries_by_tool"]) == (7, {"order": 6, "rate": 1})
        assert stats["bytes"] > 0
        for filters, count in [
            (["--tool", "rate"], 1),
            (["--tenant", "acme", "--user", "ann"], 1),
            (["--user", "bob"], 2),
            (["--tenant", "globex"], 2),
            (["--all"], 1),
        ]:
            assert ask("purge", "--store", shared_url, *filters)["purged"] == count
        assert ask("stats", "--store", shared_url, "--namespace", "other")["entries"] == 1
        assert (read(cache, "new"), read(other, "new")) == ("new", "old")


def test_invalidate_reaches_only_its_paths_and_tenant(shared_url, ask):
    calls = [{"id": 1}, {"id": 2}, {"tenant": "globex"}, {"tool": "rate"}]
    with shop(shared_url) as cache:
        for n, (args, expected) in enumerate(
            [
                (["orders/9", "--tenant", "acme"], [0, 0, 0, 0]),
                (["Orders/1", "--tenant", "acme"], [1, 0, 0, 0]),
                (["public:rates"], [1, 0, 0, 2]),
                (["", "--tenant", "acme"], [3, 3, 0, 2]),
            ]
        ):
            assert ask("invalidate", "--store", shared_url, *args)["invalidated"] == args[:1]
            assert [read(cache, n, **call) for call in calls] == expected


def stored_bytes(url, folder):
    if url.startswith("sqlite"):
        return b"".join(file.read_bytes() for file in folder.glob("cache.db*"))
    kind = redis.Redis if "/0?" in url else redis.RedisCluster
    with kind.from_url(url) as client:
        readers = {b"string": lambda key: [client.get(key)]}
        readers[b"list"] = lambda key: client.lrange(key, 0, -1)
        return b"".join(
            part
            for key in client.scan_iter()
            for part in readers.get(client.type(key), lambda key: [client.dump(key)])(key)
        )


def test_purge_removes_text_and_vectors_and_leaves_the_ledger(shared_url, tmp_path):
    def worker(user):
        made = Worker(shared_url, user=user, store_timeout=10)
        made.now = time.time()
        return made

    def vector(topic):
        return direction(topic).astype("float32").tobytes()[:4]

    ann, bob = worker("ann"), worker("bob")
    ann.cache.call("pay", {}, lambda: "receipt", idempotency_key="k")
    ann.find("diagnosis 0")
    bob.find("shipping 0")
    assert bob.find("diagnosis 5") == "diagnosis 0"
    for each in (ann, bob):
        each.cache.close()
    before = stored_bytes(shared_url, tmp_path)
    assert b"diagnosis" in before and vector("diagnosis") in before

    done = semcache("purge", "--store", shared_url, "--user", "ann")
    assert (done.returncode, done.stdout) == (0, "Purged 1 entry.\n")

    after = stored_bytes(shared_url, tmp_path)
    assert b"diagnosis" not in after and vector("diagnosis") not in after
    later = worker("ann")
    with later.cache:
        assert [later.find("diagnosis 5"), later.find("shipping 5")] == [
            "diagnosis 5",
            "shipping 0",
        ]
        with pytest.raises(IdempotencyError, match="has been purged"):
            later.cache.call("pay", {}, pytest.fail, idempotency_key="k")


def test_a_config_gives_the_store_prefix_namespace_and_tenant(redis_url, tmp_path, ask):
    config = tmp_path / "semcache.toml"
    config.write_text(f'store = "{redis_url}"\nprefix = "p"\nnamespace = "n"\ntenant = "acme"\n')
    with shop(redis_url, prefix="p", namespace="n") as cache:
        read(cache, "old")
        assert ask("stats", "--config", config)["entries"] == 1
        assert ask("stats", "--config", config, "--namespace", "")["entries"] == 0
        assert ask("invalidate", "orders", "--config", config)["tenant"] == "acme"
        assert read(cache, "new") == "new"


def test_a_tools_name_stays_text(tmp_path, command):
    url = f"sqlite:///{tmp_path}/cache.db"
    with shop(url) as cache:
        for name in ("[bold]x", "\x1b[2J"):
            cache.declare(name, ttl=60)
            read(cache, 1, name)
    code, out, _ = command("stats", "--store", url)
    assert code == 0 and "[bold]x" in out and "\x1b" not in out


@pytest.mark.parametrize("args", COMMANDS)
def test_a_missing_file_is_not_created(tmp_path, command, args):
    code, out, err = command(*args, "--store", f"sqlite:///{tmp_path}/typo.db", "--json")
    assert (code, out, list(tmp_path.iterdir())) == (2, "", [])
    assert "there is no cache at" in err


def test_a_store_that_fails_is_an_error_without_its_password(tmp_path, command):
    def fail(url):
        for args in COMMANDS:
            code, out, err = command(*args, "--store", url, "--json")
            assert (code, out) == (2, "")
            assert err.startswith("semcache: ") and "hunter2" not in err

    with Server(tmp_path, "requirepass another") as server:
        url = server.url.replace("//", "//:hunter2@")
        fail(url)
    fail(url)
    fail(url.replace("redis:", "reddis:"))
    fail(url.replace("hunter2", "x/hunter2"))


def test_an_invalidation_that_is_not_acknowledged_fails(server, command):
    server.client.config_set("min-replicas-to-write", 1)
    code, _, err = command(*COMMANDS[1], "--store", server.url)
    assert code == 2 and "not acknowledged" in err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["stats"], "--config FILE or --store URL"),
        (["stats", "--store", "memory://"], "only from its own process"),
        (["stats", "--config", "missing.toml"], "can't read missing.toml"),
        (["purge", "--store", "sqlite:///x"], "or else --all"),
        (["purge", "--store", "sqlite:///x", "--all", "--user", "ann"], "or else --all"),
        (["purge", "--store", "sqlite:///x", "--tenant", ""], "--tenant is empty"),
        (["purge", "--store", "sqlite:///x", "--user", "\udcff"], "--user is not valid text"),
        (["invalidate", "orders", "--store", "sqlite:///x"], "give --tenant"),
    ],
)
def test_bad_usage_is_explained(command, args, message):
    code, _, err = command(*args)
    assert code == 2 and message in err
