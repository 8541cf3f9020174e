"""The cache of one MCP server, which all the connections to it share."""

import json
import logging
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from msgspec.structs import replace

from semcache.adapters import CallInfo
from semcache.cache import Cache
from semcache.declaring.config import Config
from semcache.errors import SemcacheError
from semcache.freshness.resources import PUBLIC, Resource, default_reads, default_writes
from semcache.freshness.templates import Template
from semcache.integrations.mcp.credentials import Acceptances
from semcache.integrations.mcp.messages import Json, as_list, content_of, text_of
from semcache.policy import Policy, Scope
from semcache.support.hashing import json_digest
from semcache.values.results import is_error

LOCAL = "local"  # the tenant and the user, unless the config, a flag or a token names them
_ACROSS_TENANTS = "public:mcp-tenants"  # the parent of the public twins of private paths
# Placeholders that have no value here, so that a path with one widens to its parent.
_UNKNOWN = dict.fromkeys(("@user", "@session", "@tables", "@result"))

Execute = Callable[[], Awaitable[Any]]

log = logging.getLogger("semcache")


class ServerCache:
    """A `Cache` that holds a config's policies, adapted to one MCP server.

    Every read also watches a path that stands for the whole server, which `flush` invalidates.
    `same_data` says that the server can't tell tenants apart, so that one tenant's write must
    invalidate the reads of all.
    """

    def __init__(self, config: Config, server: str, same_data: bool = False) -> None:
        # A session here is one call, and the server's connections are out of sight.
        defaults = {"tenant": LOCAL, "user": LOCAL, "autocommit": True}
        self.cache = Cache(config.store, **{**defaults, **config.options})
        self._same_data, self._tenant = same_data, config.options.get("tenant") or LOCAL
        self.acceptances = Acceptances()
        self._patterns: dict[str, Callable[[str], object] | None] = {}
        self._reads: dict[str, list[Template]] = {}
        self._writes: dict[str, list[Template]] = {}
        self._any_write = [Template(path) for path in default_writes()]
        # Every read watches this path. Being public, it is out of reach of a tenant's writes.
        self._everything = f"public:mcp/{json_digest(server)[:16]}"
        for name, policy in config.tools.items():
            settings = policy.given()
            if policy.kind == "read":
                settings["reads"] = (*self._reach(_reads_of(policy)), self._everything)
                self._patterns[name] = settings.pop("cache_if", None)
                if settings.pop("refresh_ahead", None):
                    log.warning("%s: the proxy makes no calls itself, so no refresh_ahead", name)
            if policy.kind == "write" or policy.read_if:
                settings["writes"] = self._reach(_writes_of(policy))
            self.cache.declare(name, **settings)
            # Only now, since `declare` names the tool in its error for a bad path.
            self._reads[name] = [Template(path) for path in _reads_of(policy)]
            self._writes[name] = [Template(path) for path in _writes_of(policy)]
        self.cache.load_models(wait=False)

    def _reach(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Return the paths, and with `same_data` also a public twin of each private one."""
        private = [path for path in paths if not path.strip().lower().startswith(PUBLIC)]
        return (*paths, *(f"{_ACROSS_TENANTS}/{path}" for path in private if self._same_data))

    def resources(self, name: str, arguments: Json, *, writes: bool) -> list[Resource]:
        """Return the resources that a call reads or writes, by the paths of its own policy."""
        templates = self._writes.get(name, self._any_write) if writes else self._reads[name]
        values = {**arguments, **_UNKNOWN}
        return [resource for template in templates for resource in template.fill(values)]

    def scope(self, name: str) -> Scope:
        """Return who shares a read's entries. A path with `{@user}` or `{@session}` narrows it."""
        policy = self.cache.policy(name)
        assert policy
        used = {used for template in self._reads[name] for used in template.names}
        if "@session" in used or policy.scope == "session":
            return "session"
        return "user" if "@user" in used else policy.scope

    def has_pattern(self, name: str) -> bool:
        """Return True if the tool has a `cache_if`, which replaces the built-in error test."""
        return self._patterns.get(name) is not None

    def is_refusal(self, name: str, result: Json) -> bool:
        """Return True if a result reads as an error, such as "Error: forbidden"."""
        pattern = self._patterns.get(name)
        return is_error(content_of(result)) or bool(pattern and not pattern(text_of(result)))

    def keeps(self, name: str, result: str) -> bool:
        """Return True if a result, as JSON text, passes the tool's `cache_if`."""
        pattern = self._patterns.get(name)
        return not pattern or bool(pattern(text_of(json.loads(result))))

    def can_probe(self, name: str, arguments: Json) -> bool:
        """Return True if every file that the call names has an absolute path.

        The server may resolve a relative path from any folder, so the cache could watch the wrong
        file.
        """
        policy = self.cache.policy(name)
        values = [arguments.get(argument) for argument in (policy and policy.files) or ()]
        paths = [path for value in values for path in as_list(value) or [value]]
        return all(os.path.isabs(os.path.expanduser(p)) for p in paths if isinstance(p, str))

    async def call(self, name: str, arguments: Json, execute: Execute, info: CallInfo) -> Any:
        """Call through the cache. With `same_data`, an undeclared tool invalidates all tenants."""
        if self._same_data and self.cache.policy(name) is None:
            info = replace(info, writes=self._reach(default_writes()))
        return await self.cache.acall(name, arguments, execute, info=info)

    async def flush(self, *paths: str) -> None:
        """Invalidate all of this server's entries, and whatever reads these paths."""
        try:
            await self.cache.ainvalidate(self._everything, *paths, tenant=self._tenant)
        except SemcacheError as error:
            log.warning("%s", error)


def _reads_of(policy: Policy) -> tuple[str, ...]:
    return default_reads(policy.scope) if policy.reads is None else policy.reads


def _writes_of(policy: Policy) -> tuple[str, ...]:
    if policy.writes is not None:
        return policy.writes
    return default_writes(policy.scope, _reads_of(policy)) if policy.read_if else default_writes()
