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
from semcache.freshness.resources import PUBLIC
from semcache.integrations.mcp.messages import Json, as_list, digest, text_of

LOCAL = "local"  # the tenant and the user, unless the config, a flag or a token names them
_ACROSS_TENANTS = "public:mcp-tenants"

Execute = Callable[[], Awaitable[Any]]

log = logging.getLogger("semcache")


class ServerCache:
    """With `same_data`, the server can't tell tenants apart, so a write must reach them all."""

    def __init__(self, config: Config, server: str, same_data: bool = False) -> None:
        self.cache = Cache(config.store, **{"tenant": LOCAL, "user": LOCAL, **config.options})
        self._same_data = same_data
        self._patterns: dict[str, Callable[[str], object] | None] = {}
        # Every read watches this path. Being public, it is out of reach of a tenant's writes.
        self._everything = f"public:mcp/{digest(server)[:16]}"
        for name, policy in config.tools.items():
            settings = policy.given()
            if policy.kind == "read":
                reads = policy.reads
                if reads is None:
                    reads = () if policy.scope == "public" else ("",)
                settings["reads"] = (*self._reach(reads), self._everything)
                self._patterns[name] = settings.pop("cache_if", None)
                if settings.pop("refresh_ahead", None):
                    log.warning("%s: the proxy makes no calls itself, so no refresh_ahead", name)
            if policy.kind == "write" or policy.read_if:
                settings["writes"] = self._reach(("",) if policy.writes is None else policy.writes)
            self.cache.declare(name, **settings)
        self.cache.load_models(wait=False)

    def _reach(self, paths: Iterable[str]) -> tuple[str, ...]:
        private = [path for path in paths if not path.strip().lower().startswith(PUBLIC)]
        return (*paths, *(f"{_ACROSS_TENANTS}/{path}" for path in private if self._same_data))

    def is_personal(self, name: str) -> bool:
        """Whether a read tool's scope keeps its entries to one user."""
        return self.cache._tools[name].scope in ("user", "session")

    def keeps(self, name: str, result: str) -> bool:
        """Whether a result, as JSON text, passes the tool's `cache_if`."""
        pattern = self._patterns.get(name)
        return not pattern or bool(pattern(text_of(json.loads(result))))

    def can_probe(self, name: str, arguments: Json) -> bool:
        """A server may start a relative path from any folder, so we could watch another file."""
        policy = self.cache.policy(name)
        values = [arguments.get(argument) for argument in (policy and policy.files) or ()]
        paths = [path for value in values for path in as_list(value) or [value]]
        return all(os.path.isabs(os.path.expanduser(p)) for p in paths if isinstance(p, str))

    async def call(self, name: str, arguments: Json, execute: Execute, info: CallInfo) -> Any:
        if self._same_data and self.cache.policy(name) is None:
            info = replace(info, writes=self._reach([""]))
        return await self.cache.acall(name, arguments, execute, info=info)

    async def flush(self, *paths: str) -> None:
        """Invalidate all of this server's entries, and whatever reads these paths."""
        try:
            await self.cache.ainvalidate(self._everything, *paths)
        except SemcacheError as error:
            log.warning("%s", error)
