"""A declared tool: its policy, checked against its function, with what each call needs."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, Literal

from semcache.errors import ConfigError
from semcache.freshness.resources import Resource, Template
from semcache.keys import digests
from semcache.keys.binding import Binder
from semcache.keys.identity import Identity
from semcache.policy import Policy, Scope, narrowest
from semcache.support.validation import suggestion

Kind = Literal["read", "write", "workflow"]

CATEGORIES = {
    "weather": 1800.0,
    "location": 600.0,
    "database": 300.0,
    "aggregation": 300.0,
    "filesystem": 600.0,
    "computation": 3600.0,
}
WORKFLOW_TTL = 300.0

_WRITE_ONLY = {"writes", "idempotency_key"}
_ANY_KIND = {"version", "cost", "ignore", "instance_key"}


class Tool:
    def __init__(
        self,
        name: str,
        kind: Kind,
        policy: Policy,
        categories: Mapping[str, float],
        function: Callable[..., Any] | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise ConfigError(f"a tool's name must be text, not {name!r:.60}")
        self.name, self.kind, self.policy = name, kind, policy
        self.binder = Binder(function) if function else None
        self.semantic = policy.semantic
        self.shadow = policy.shadow or bool(self.semantic and self.semantic.shadow)
        self.watches_hits = bool(policy.adaptive or policy.refresh_ahead)
        try:
            self._check_kind()
            self.ttl = self._lifetime({**CATEGORIES, **categories})
            self._templates = [Template(path) for path in self._paths()]
            self.scope = self._scope()
            self._check_templates()
            self._instance = self._check_function(function) if function else None
        except ConfigError as error:
            raise ConfigError(f"tool {name!r}: {error}") from None
        # What an entry from before a change of policy is held to.
        self.max_ttl = policy.adaptive.max_ttl if policy.adaptive else self.ttl
        self._prefix = digests.part(name, kind, policy.version, sorted(self._paths()))
        self._keys_all = not policy.ignore and not self._instance

    def _check_kind(self) -> None:
        given = {key for key, value in self.policy.given().items() if value is not None}
        if self.kind == "write":
            for key in sorted(given - _WRITE_ONLY - _ANY_KIND):
                raise ConfigError(f"{key} is for read tools, which need a ttl or a category")
        else:
            for key in sorted(given & _WRITE_ONLY):
                raise ConfigError(f"{key} is for write tools, which can't have a lifetime")
        if self.kind == "workflow" and self.semantic:
            raise ConfigError("a workflow is matched exactly; give `semantic` to its tools")

    def _lifetime(self, categories: Mapping[str, float]) -> float:
        """The fixed lifetime, or the cap on one that is computed from the result."""
        ttl, category, adaptive = self.policy.ttl, self.policy.category, self.policy.adaptive
        if category is not None and category not in categories:
            raise ConfigError(f"unknown category {category!r}{suggestion(category, categories)}")
        if callable(ttl) and adaptive:
            raise ConfigError("a ttl computed from the result can't also be adaptive")
        if ttl is not None and not callable(ttl):
            return ttl
        if category is not None:
            return categories[category]
        if self.kind == "read" and ttl is None:
            raise ConfigError("a read tool needs a ttl or a category")
        return WORKFLOW_TTL if self.kind == "workflow" else float("inf")

    def _paths(self) -> tuple[str, ...]:
        paths = self.policy.writes if self.kind == "write" else self.policy.reads
        if paths is not None:
            return paths
        return () if self.kind == "workflow" or self.policy.scope == "public" else ("",)

    def _scope(self) -> Scope:
        scope = self.policy.scope
        if self.kind == "workflow" and scope not in ("user", "session"):
            raise ConfigError("a workflow's scope is 'user' or 'session'")
        if scope == "public" and not all(template.public for template in self._templates):
            raise ConfigError("a public tool may read only paths that start with 'public:'")
        # A result that depends on the caller's own resource can't be shared beyond that caller.
        names = {name for template in self._templates for name in template.names}
        if "@session" in names:
            return "session"
        return narrowest(scope, "user") if "@user" in names else scope

    def _check_templates(self) -> None:
        fields = set(self.semantic.fields) if self.semantic else set()
        for name in sorted(fields & set(self.policy.ignore)):
            raise ConfigError(f"{name!r} can't be both semantic and ignored")
        if self.kind != "write":
            for name in sorted(self._template_arguments() & (fields | set(self.policy.ignore))):
                what = "semantic" if name in fields else "ignored"
                raise ConfigError(
                    f"reads names the {what} argument {name!r}, so a hit could depend on a "
                    "resource that its entry doesn't watch; use the parent path"
                )

    def _template_arguments(self) -> set[str]:
        return {name for template in self._templates for name in template.arguments}

    def _check_function(self, function: Callable[..., Any]) -> str | None:
        """Returns the argument that `instance_key` stands in for."""
        for layer in (function, inspect.unwrap(function), type(function).__call__):
            if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
                raise ConfigError("a generator does its work after it returns; return a list")
        assert self.binder
        names, policy = self.binder.names, self.policy
        if not self.binder.extra:
            _check_names("a path", self._template_arguments(), names)
            _check_names("ignore", policy.ignore, names)
            _check_names("semantic", self.semantic.fields if self.semantic else (), names)
            if isinstance(policy.idempotency_key, str):
                _check_names("idempotency_key", [policy.idempotency_key], names)
        if policy.instance_key is not None:
            if not names or inspect.ismethod(function):
                raise ConfigError("instance_key is for a method that is decorated in its class")
            return names[0]
        if (
            self.kind != "write"
            and names[:1] in (["self"], ["cls"])
            and names[0] not in policy.ignore
        ):
            raise ConfigError(
                f"a method needs instance_key=..., or ignore=[{names[0]!r}] if all instances "
                "give the same answers"
            )
        return None

    def complete(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name, with the function's defaults if there is one."""
        if type(arguments) is not dict and not isinstance(arguments, Mapping):
            given = type(arguments).__name__
            raise TypeError(f"{self.name}: give the arguments as a dict by name, not as a {given}")
        return self.binder.with_defaults(arguments) if self.binder else dict(arguments)

    def keyed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments that tell one call from another."""
        keyed = {name: value for name, value in arguments.items() if name not in self.policy.ignore}
        key = self.policy.instance_key
        if key is not None and self._instance in arguments:
            keyed[self._instance] = (attrgetter(key) if isinstance(key, str) else key)(
                arguments[self._instance]
            )
        return keyed

    def key(self, caller: Identity, arguments: dict[str, Any], scope: Scope) -> str:
        space, who = caller.scoped(scope, self.name)
        keyed = arguments if self._keys_all else self.keyed(arguments)
        return f"{space}:e:{digests.digest(who + self._prefix, keyed)}"

    def bucket(self, caller: Identity, arguments: dict[str, Any], fields: tuple[str, ...]) -> str:
        """Where calls that differ only in these fields meet. Never shared between tenants."""
        _, who = caller.scoped(self.scope, self.name)
        others = {name: v for name, v in self.keyed(arguments).items() if name not in fields}
        prefix = who + self._prefix + digests.part(caller.tenant, fields)
        return f"{caller.space}:v:{digests.digest(prefix, others)}"

    def resources(self, caller: Identity, arguments: Mapping[str, Any]) -> list[Resource]:
        return [found for template in self._templates for found in template.fill(arguments, caller)]


def _check_names(what: str, used: Iterable[str], names: list[str]) -> None:
    for name in sorted(set(used) - set(names)):
        hint = suggestion(name, names) if names else ""
        raise ConfigError(f"{what} names {name!r}, which is not an argument{hint}")
