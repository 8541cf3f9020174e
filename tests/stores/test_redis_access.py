"""Reaching Redis: URLs, passwords, TLS, Unix sockets, users' clients and Sentinel."""

import logging
import subprocess
import tempfile
import traceback

import pytest
import redis
import redis.asyncio

from semcache import Cache
from semcache.errors import ConfigError, StoreError
from tests.servers import PATIENT, Server, eventually, free_port

# The rule that docs/guides/stores.md gives.
RULE = "~semcache:* +@read +@write +@scripting +@connection +info +time +cluster|slots"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("reddis://ann:hunter2@127.0.0.1", "must be"),
        ("ann:hunter2@127.0.0.1:1", "must be"),
        ("redis://ann:hunter2/x@127.0.0.1", "percent-encode"),
        ("redis://ann:1/hunter2@127.0.0.1", "percent-encode"),
        ("redis://ann:1?hunter2=x@127.0.0.1", "percent-encode"),
        ("redis://ann:1#hunter2@127.0.0.1", "percent-encode"),
        ("redis://ann:[hunter2]@127.0.0.1", "percent-encode"),
        ("redis://ann:hunter2", "host:port"),
        ("redis://:hunter2@127.0.0.1:99999", "host:port"),
        ("redis://:hunter2@127.0.0.1:0", "port"),
        ("redis://:hunter2@127.0.0.1:1/cache", "database number"),
        ("redis://:hunter2@127.0.0.1:1?sokcet_timeout=1", "sokcet_timeout"),
        ("redis://:hunter2@127.0.0.1:1?socket_timeout=-1", "positive"),
        ("redis://:hunter2@127.0.0.1:1?ssl_ca_certs=ca.pem", "rediss://"),
        ("rediss://:hunter2@127.0.0.1:1?ssl_nothing=1", "ssl_nothing"),
        ("unix://:hunter2@redis.sock", "unix:///"),
    ],
)
def test_a_bad_url_names_the_cause_and_not_the_password(url, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        Cache(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_other_bad_stores():
    sentinel = redis.Sentinel([("127.0.0.1", 1)])
    for target, cause in [
        (6379, "not int"),
        (sentinel, "master_for"),
        (sentinel.slave_for("main"), "replica"),
        ((redis.Redis(port=1), redis.asyncio.Redis(port=1, db=1)), "one redis-py client"),
        (("127.0.0.1", 1), "not tuple"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            Cache(target)
    with pytest.raises(ConfigError, match="prefix"):
        Cache("redis://127.0.0.1:1", prefix="{app}")


def test_passwords_and_a_restricted_user(tmp_path, shops, caplog, mode):
    caplog.set_level(logging.DEBUG)
    with Server(tmp_path, "requirepass hunter2", f"user ann on >hunter2/@, {RULE}") as server:
        at = f"127.0.0.1:{server.port}"
        assert shops(f"redis://:hunter2@{at}/3{PATIENT}", mode=mode).works()
        ann = shops(f"redis://ann:hunter2%2F%40,@{at}{PATIENT}", mode=mode)
        assert ann.works()
        assert ann.cache.purge() == 1
        wrong = shops(f"redis://ann:hunter2@{at}{PATIENT}", mode=mode)
        assert not wrong.hits()
        with pytest.raises(StoreError, match="password") as caught:
            wrong.cache.purge()
    assert "Authentication" in caplog.text
    assert "hunter2" not in caplog.text + str(caught.value) + repr(wrong.events)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server that wants a client certificate: its TLS port, and the certificate and key."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    command = [*request.split(), "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    files = (f"tls-cert-file {cert}", f"tls-key-file {key}", f"tls-ca-cert-file {cert}")
    with Server(folder, f"tls-port {port}", *files):
        yield port, {"ssl_ca_certs": cert, "ssl_certfile": cert, "ssl_keyfile": key}


def test_tls_by_url_and_by_client(tls, shops, mode):
    port, files = tls
    url = f"rediss://127.0.0.1:{port}{PATIENT}" + "".join(f"&{k}={v}" for k, v in files.items())
    clients = [
        m.Redis(host="127.0.0.1", port=port, ssl=True, **files) for m in (redis, redis.asyncio)
    ]
    for number, target in enumerate([url, *clients]):
        assert shops(target, mode=mode, prefix=f"{mode}{number}", store_timeout=10).works()


def test_a_certificate_that_is_not_trusted_is_refused(tls, shops, caplog, mode):
    assert not shops(f"rediss://127.0.0.1:{tls[0]}{PATIENT}", mode=mode).hits()
    assert "certificate" in caplog.text or redis.VERSION < (6,)  # whose asyncio error is terse


def test_a_unix_socket(tmp_path, shops, mode):
    # A socket's path must be short, and tmp_path may not be.
    with tempfile.TemporaryDirectory() as short, Server(tmp_path, f"unixsocket {short}/s"):
        assert shops(f"unix://{short}/s{PATIENT}", mode=mode).works()
        assert shops(redis.Redis(unix_socket_path=f"{short}/s"), mode=mode).works()


@pytest.mark.parametrize("kind", [redis, redis.asyncio])
def test_a_users_client_of_either_kind(redis_url, shared_server, shops, kind, mode):
    address = {"host": "127.0.0.1", "port": shared_server.port}
    client = kind.Redis(db=2, decode_responses=True, **address)
    assert shops(client, mode=mode).works()
    assert list(shared_server.client.info("keyspace")) == ["db2"]


def test_sentinel_through_a_failover(server, tmp_path, shops):
    server.client.config_set("repl-diskless-sync-delay", 0)
    watch = (f"sentinel monitor main 127.0.0.1 {server.port} 1", "requirepass watcher")
    with Server(tmp_path, f"replicaof 127.0.0.1 {server.port}") as replica:
        eventually(lambda: replica.client.info()["master_link_status"] == "up")
        with Server(tmp_path, *watch, sentinel=True) as gone:
            pass
        with Server(tmp_path, *watch, sentinel=True) as sentinel:
            addresses = [("127.0.0.1", gone.port), ("127.0.0.1", sentinel.port)]
            login = {"sentinel_kwargs": {"password": "watcher"}}
            one, two = (
                shops(kind.Sentinel(addresses, **login).master_for("main"), mode=mode)
                for kind, mode in ((redis, "async"), (redis.asyncio, "sync"))
            )
            assert one.works()
            two.warm()

            def fail_over():
                try:
                    with redis.Redis(*addresses[1], password="watcher") as client:
                        return client.execute_command("SENTINEL", "FAILOVER", "main")
                except redis.ResponseError:  # it has yet to meet the replica
                    return False

            eventually(fail_over)
            eventually(lambda: replica.client.info()["role"] == "master")
            # Both move, though the old master is alive and doesn't yet know that it is deposed.
            for number, shop in enumerate((one, two)):
                item = f"item{number}"
                eventually(lambda s=shop, i=item: s.hits(i) and replica.client.keys(f"*{i}"))
            two.add()
            assert not one.hits()
