"""Where Redis is and how to log in, from a URL or from the settings of a redis-py client.

Only the settings of a user's client are taken, and it never sends our commands. Its retries can
hold one command for a minute, an asyncio client works on one loop only, and leases are renewed
from a thread whichever kind it is.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio

from semcache.errors import ConfigError

Address = tuple[str, int]  # a Unix socket is (path, 0)

# The settings of a URL or client that our connections take over.
_KEPT = {
    *("db", "username", "password", "credential_provider", "client_name"),
    *("socket_keepalive", "socket_keepalive_options"),
}
_DEADLINES = {"socket_timeout", "socket_connect_timeout"}
# Common in URLs that are shared with other programs. We pool and retry in our own way.
_IGNORED = {
    *("decode_responses", "encoding", "encoding_errors", "protocol", "health_check_interval"),
    *("max_connections", "timeout", "retry_on_timeout"),
}
# Telling the server the client's name and version would cost each connection two round trips.
_UNANNOUNCED = dict.fromkeys(
    ["driver_info"] if redis.VERSION >= (8,) else ["lib_name", "lib_version"]
)
_FROM_ADDRESS = {"host", "port", "path", "connection_class"}
_TLS = (redis.SSLConnection, redis.asyncio.SSLConnection)


@dataclass(frozen=True)
class Login:
    """The credentials and settings for connections, which have short deadlines and never retry."""

    tls: bool
    settings: Mapping[str, Any] = field(repr=False)

    def connection(self, address: Address, is_async: bool) -> Any:
        """Return a redis-py connection that is not yet connected."""
        module: Any = redis.asyncio if is_async else redis
        host, port = address
        settings = {**self.settings, "protocol": 2, **_UNANNOUNCED}
        if not port:
            settings = {k: v for k, v in settings.items() if "keepalive" not in k}
            return module.UnixDomainSocketConnection(path=host, **settings)
        kind = module.SSLConnection if self.tls else module.Connection
        return kind(host=host, port=port, **settings)


@dataclass(frozen=True)
class Endpoint:
    """The addresses at which a Redis deployment can be found, and the login for its servers."""

    login: Login
    seeds: tuple[Address, ...] = ()  # the server, or some nodes of a cluster
    sentinels: tuple[tuple[Address, Login], ...] = ()
    service: str = ""  # the name by which the sentinels know the master
    remap: Callable[[Address], Address] | None = None  # a cluster client's `address_remap`

    @property
    def database(self) -> str:
        """A name for the data that this leads to, which is the same for a URL and for a client."""
        addresses = [*self.seeds, *(address for address, _ in self.sentinels)]
        servers = ",".join(sorted(f"{host}:{port}" for host, port in addresses))
        servers = servers.replace("localhost", "127.0.0.1")
        return f"{servers}/{self.service}/{self.login.settings.get('db') or 0}"


def endpoint_of(target: Any, timeout: float) -> Endpoint:
    """Read a URL or a redis-py client. Raises `ConfigError` if it can't be used."""
    if isinstance(target, str):
        return _from_url(target, timeout)
    return _from_client(target, timeout)


def _login(settings: Mapping[str, Any], tls: bool, timeout: float) -> Login:
    kept = {
        key: value
        for key, value in settings.items()
        if key in _KEPT or (tls and key.startswith("ssl_") and _is_set(key, value))
    }
    return Login(tls, kept | dict.fromkeys(_DEADLINES, timeout))


def _is_set(key: str, value: object) -> bool:
    """Return True if a TLS setting is in use.

    The others are dropped, since a blocking client lists some that asyncio connections refuse.
    """
    return bool(value) or key in ("ssl_cert_reqs", "ssl_check_hostname")


def _checked(endpoint: Endpoint) -> Endpoint:
    """Return the endpoint, once redis-py has accepted its settings. Nothing is connected."""
    address = endpoint.seeds[0] if endpoint.seeds else ("master", 1)
    try:
        for is_async in (False, True):
            endpoint.login.connection(address, is_async)
    except (TypeError, redis.RedisError) as error:
        raise ConfigError(f"store: these Redis settings can't be used: {error}") from None
    return endpoint


def _from_url(url: str, timeout: float) -> Endpoint:
    # No message here quotes the URL. A password that isn't escaped can turn up in any part.
    try:
        parts = urlsplit(url)
        if parts.scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        user, at, hosts = parts.netloc.rpartition("@")
        nodes = [
            redis.connection.parse_url(  # type: ignore[no-untyped-call]
                f"{parts.scheme}://{user}{at}{host}{parts.path}?{parts.query}"
            )
            for host in hosts.split(",")
        ]
    except ValueError:
        raise ConfigError(
            "store: can't read the Redis URL; write redis://user:password@host:port/db,"
            " and percent-encode any of /?#@[] in the password"
        ) from None
    settings, tls = nodes[0], parts.scheme == "rediss"
    if parts.scheme == "unix":
        if hosts or "path" not in settings:
            raise ConfigError("store: write a Unix socket's URL as unix:///path/redis.sock?db=0")
    elif not re.fullmatch(r"/?[0-9]*/?", parts.path):
        raise ConfigError("store: the path of a Redis URL is a database number, such as /0")
    elif re.search(r":0+(,|$)", hosts):
        raise ConfigError("store: the port of a Redis URL can't be 0")
    for key in settings.keys() - _KEPT - _DEADLINES - _IGNORED - _FROM_ADDRESS:
        if not key.startswith("ssl_"):
            raise ConfigError(f"store: the Redis URL has the unknown option {key!r:.40}")
        if not tls:
            raise ConfigError(f"store: the option {key!r:.40} needs a rediss:// URL")
    deadlines = {key: settings[key] for key in _DEADLINES & settings.keys()}
    if not all(0 < seconds < 1e6 for seconds in deadlines.values()):
        raise ConfigError("store: a time-out in a Redis URL must be a positive number of seconds")
    login = _login(settings, tls, deadlines.get("socket_timeout", timeout))
    login = replace(login, settings={**login.settings, **deadlines})
    return _checked(Endpoint(login, tuple(map(_address, nodes))))


def _address(settings: Mapping[str, Any]) -> Address:
    if settings.get("path"):
        return settings["path"], 0
    return settings.get("host", "localhost"), int(settings.get("port", 6379))


def _from_client(client: Any, timeout: float) -> Endpoint:
    if isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster):
        manager: Any = client.nodes_manager
        settings = manager.connection_kwargs
        tls = settings.get("ssl") or issubclass(settings.get("connection_class", object), _TLS)
        seeds = tuple((node.host, int(node.port)) for node in manager.startup_nodes.values())
        login = _login(settings, bool(tls), timeout)
        return _checked(Endpoint(login, seeds, remap=manager.address_remap))
    if not isinstance(client, redis.Redis | redis.asyncio.Redis):
        hint = "; pass its master_for(name)" if hasattr(client, "master_for") else ""
        raise ConfigError(f"store: {type(client).__name__} is not a redis-py client{hint}")
    pool: Any = client.connection_pool
    login = _pool_login(pool, timeout)
    if not hasattr(pool, "sentinel_manager"):
        return _checked(Endpoint(login, (_address(pool.connection_kwargs),)))
    if not pool.is_master:
        raise ConfigError("store: a replica may lag behind writes; use Sentinel's master_for(name)")
    pools = [sentinel.connection_pool for sentinel in pool.sentinel_manager.sentinels]
    sentinels = tuple((_address(p.connection_kwargs), _pool_login(p, timeout)) for p in pools)
    return _checked(Endpoint(login, sentinels=sentinels, service=pool.service_name))


def _pool_login(pool: Any, timeout: float) -> Login:
    return _login(pool.connection_kwargs, issubclass(pool.connection_class, _TLS), timeout)
