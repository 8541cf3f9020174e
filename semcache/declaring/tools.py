"""`Tool`: a policy that has been checked against its function.

It builds the key, the semantic bucket and the resources of each call.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from hashlib import sha256
from operator import attrgetter
from typing import Any, Literal

from semcache.declaring import checks
from semcache.declaring.fingerprints.namesakes import Codes, Namesakes
from semcache.declaring.read_if import ReadTest
from semcache.declaring.refresh_if import refresh_test
from semcache.errors import ConfigError
from semcache.events import Tier
from semcache.freshness import midnight
from semcache.freshness.probes import Probe
from semcache.freshness.resources import Resource, default_reads, default_writes
from semcache.freshness.templates import RESULT, Template
from semcache.keys import digests, nested
from semcache.keys.binding import Binder, is_async
from semcache.keys.identity import Identity
from semcache.options import Options
from semcache.policy import Policy, Scope, narrowest
from semcache.stores import names
from semcache.support.validation import suggestion
from semcache.values.codec import BUILT_IN, Codec

Kind = Literal["read", "write", "workflow"]

# The lifetime in seconds that each built-in `category=` stands for.
CATEGORIES = {
    "weather": 1800.0,
    "location": 600.0,
    "database": 300.0,
    "aggregation": 300.0,
    "filesystem": 600.0,
    "computation": 3600.0,
}
WORKFLOW_TTL = 300.0  # seconds, for a workflow that states no lifetime
_ANY_LIMIT = "\0any limit"  # stands in a key for the value of the `limit` argument

_RECENT_KEYS = 64  # how many keys a session remembers, to save hashing them again
_MAX_REMEMBERED_BYTES = 256  # of the arguments of such a key


class Tool:
    """A declared tool. It gives each call its key, and the resources that it reads or writes.

    Whatever doesn't depend on the call is worked out once, here, to keep hits fast. A bad policy
    raises `ConfigError`.

    Attributes:
        ttl: The fixed lifetime in seconds, or the cap on one that is computed from the result.
        max_ttl: The longest that an entry may live, even if it was stored under an earlier policy.
        scope: Who shares entries. A path with `{@user}` or `{@session}` narrows the policy's.
        templates: The paths in `reads`, or for a write those in `writes`.
        definition: A short hash of the name, kind, version and paths.
        keys_all: Whether every argument goes into the key as it is.
        watches_hits: Whether a hit needs more work, for shadow mode, an audit or a lifetime.
        wraps_async: Whether the function is a sync decorator over an async function.
        fixed_code: The code of every call, once it is known not to depend on the call.
        as_write: The tool for the calls that `read_if` doesn't pass, or else this tool itself.
    """

    _reads: list[Template] | None = None  # on an `as_write` copy, the paths of the read half

    def __init__(
        self,
        name: str,
        kind: Kind,
        policy: Policy,
        options: Options,
        function: Callable[..., Any] | None = None,
        namesakes: Namesakes | None = None,
        values: Codec = BUILT_IN,
    ) -> None:
        if not isinstance(name, str):
            raise ConfigError(f"a tool's name must be text, not {name!r:.60}")
        self.name = name
        self.kind = kind
        self.policy = policy
        self.codec = values
        self.tier: Tier = "workflow" if kind == "workflow" else "exact"
        self.binder = Binder(function) if function else None
        self.wraps_async = bool(
            function and not is_async(function) and is_async(inspect.unwrap(function))
        )
        self.semantic = semantic = policy.semantic
        self.limit = policy.limit
        self.searches = bool(semantic and semantic.search)
        self.shadow = options.shadow or policy.shadow or bool(semantic and semantic.shadow)
        # A workflow isn't audited by default: a model's words differ from one run to the next.
        usual = options.audit if kind == "read" else 0.0
        self.audit = usual if policy.audit is None else policy.audit
        self.watches_hits = bool(
            self.shadow or self.audit or policy.adaptive or policy.refresh_ahead
        )
        # An undeclared tool is made anew for each call, so a write skips what it doesn't need.
        self.refresh_if = None if kind == "write" else refresh_test(policy.refresh_if, self.binder)
        self.probe = None
        if policy.probe or policy.files:
            paths = checks.loosely_matched(policy)
            varying = dict.fromkeys([*paths, *map(nested.argument, paths)])
            self.probe = Probe(policy.probe, policy.files, tuple(varying))
        try:
            checks.of_kind(kind, policy)
            self.read_if = ReadTest(policy.read_if) if policy.read_if else None
            self.ttl = self._lifetime({**CATEGORIES, **options.categories})
            self.templates = [Template(path) for path in self._paths()]
            self.scope = self._scope()
            checks.of_paths(kind, policy, self.templates)
            writes = self._write_templates()
            self._instance = None  # the argument that `instance_key` stands in for
            if function and self.binder:
                templates = self.templates + writes
                self._instance = checks.of_function(kind, policy, templates, function, self.binder)
        except ConfigError as error:
            raise ConfigError(f"tool {name!r}: {error}") from None
        self.max_ttl = policy.adaptive.max_ttl if policy.adaptive else self.ttl
        self.keys_all = not policy.ignore and not self._instance
        self.namesakes = namesakes or Namesakes()
        self.has_version = "version" in policy.model_fields_set
        self._prefix = digests.part(name, kind, policy.version, sorted(self._paths()))
        self.definition = sha256(self._prefix).digest()[:8]
        self._function = function if kind != "write" else None
        self._codes: Codes | None = None
        self.fixed_code: str | None = None
        self.as_write = self
        if self.read_if:
            self.as_write = copy.copy(self)
            self.as_write.kind = "write"
            self.as_write.templates = writes
            self.as_write._reads = self.templates

    def codes_of(self, source: tuple[Any, ...] = ()) -> Codes | None:
        """Return the codes for what an adapter says is behind the tool, or for its own function.

        The fingerprint is taken at the first call, when all that the function names has been
        defined.
        """
        if source:
            return self.namesakes.remembered(source, self.has_version)
        if function := self._function:
            self._codes = self.namesakes.codes((function,), self.has_version)
            self._function = None  # let it go, as it may hold a request's connection
        return self._codes

    def find_code(self) -> str | None:
        """Return the code of the tool's own function, without any call's context."""
        codes = self.codes_of()
        return codes.usual if codes else None

    def _write_templates(self) -> list[Template]:
        """Return the paths that a tool with `read_if` writes. Any other tool has none."""
        paths = self.policy.writes if self.read_if else ()
        if paths is None:
            paths = default_writes(self.scope, self._paths())
        templates = [Template(path) for path in paths]
        checks.of_paths("write", self.policy, templates)
        return templates

    def _lifetime(self, categories: Mapping[str, float]) -> float:
        """Return the fixed lifetime, or the cap on one that is computed from the result."""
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
        """Return the paths that a read reads or a write writes, with the defaults if unset."""
        paths = self.policy.writes if self.kind == "write" else self.policy.reads
        if paths is not None:
            return paths
        if self.kind == "write":
            return default_writes()
        return () if self.kind == "workflow" else default_reads(self.policy.scope)

    def _scope(self) -> Scope:
        """Return the policy's scope, narrowed if a path names the caller's user or session."""
        scope = self.policy.scope
        if self.kind == "workflow" and scope not in ("user", "session"):
            raise ConfigError("a workflow's scope is 'user' or 'session'")
        if scope == "public" and not all(template.public for template in self.templates):
            raise ConfigError("a public tool may read only paths that start with 'public:'")
        # A result that depends on the caller's own resource can't be shared beyond that caller.
        used = {name for template in self.templates for name in template.names}
        if "@session" in used:
            return "session"
        return narrowest(scope, "user") if "@user" in used else scope

    def complete(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments of a call by name, with the function's defaults filled in."""
        if type(arguments) is not dict and not isinstance(arguments, Mapping):
            given = type(arguments).__name__
            raise TypeError(f"{self.name}: give the arguments as a dict by name, not as a {given}")
        return self.binder.with_defaults(arguments) if self.binder else dict(arguments)

    def keyed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments without the ignored ones, and with `instance_key` applied."""
        keyed = {name: value for name, value in arguments.items() if name not in self.policy.ignore}
        key = self.policy.instance_key
        if key is not None and self._instance in arguments:
            key_of = attrgetter(key) if isinstance(key, str) else key
            keyed[self._instance] = key_of(arguments[self._instance])
        return keyed

    def limit_of(self, arguments: Mapping[str, Any]) -> int | None:
        """Return how many items a call asks for, or None if that is no positive integer."""
        asked = nested.get(arguments, self.limit) if self.limit else None
        return asked if type(asked) is int and 0 < asked < 2**31 else None

    def _any_limit(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Blank the limit, so that calls which differ only in it share a key.

        The entry records the limit with which it was fetched.
        """
        if self.limit and self.limit_of(arguments):
            return nested.replaced(arguments, self.limit, _ANY_LIMIT)
        return arguments

    def key(self, caller: Identity, arguments: dict[str, Any], scope: Scope) -> str:
        """Return the name of a call's entry in the store. The caller remembers recent ones."""
        if self.limit:
            arguments = self._any_limit(arguments)
        data = digests.encode(arguments if self.keys_all else self.keyed(arguments), self.codec)
        if key := caller.keys.get((scope, self._prefix, data)):
            return key
        space, who = caller.scoped(scope, self.name)
        key = names.entry(space, sha256(who + self._prefix + data).hexdigest())
        if len(data) <= _MAX_REMEMBERED_BYTES:
            if len(caller.keys) >= _RECENT_KEYS:  # a cachetools cache would cost what this saves
                caller.keys.clear()
            caller.keys[scope, self._prefix, data] = key
        return key

    def bucket(self, caller: Identity, arguments: dict[str, Any], code: str | None) -> str:
        """Return the name of the semantic index's bucket for a call.

        Calls that differ only in their semantic fields share a bucket. Tenants never do.
        """
        assert self.semantic
        fields = self.semantic.fields
        _, who = caller.scoped(self.scope, self.name)
        keyed = self.keyed(self._any_limit(arguments))
        others = {name: value for name, value in keyed.items() if name not in fields}
        for field in fields:
            if field not in keyed:  # a dotted path into an argument
                others = nested.replaced(others, field, None)
        prefix = who + self._prefix + digests.part(caller.tenant, fields)
        bucket = names.bucket(caller.space, digests.digest(prefix, others, self.codec))
        # Functions with different codes need different buckets. Each would otherwise find the
        # other's candidates unusable, and drop them from the index.
        return bucket if not code or self.namesakes.is_first(code) else names.for_code(bucket, code)

    def is_read(self, arguments: Mapping[str, Any]) -> bool:
        """Return True if this call is a read. With `read_if`, that depends on its arguments."""
        return self.kind != "write" and not (self.read_if and self.read_if.writes(arguments))

    def is_relative(self, arguments: Mapping[str, Any]) -> bool:
        """Return True if the tool's name or arguments mention a date such as "today"."""
        keyed = {n: v for n, v in arguments.items() if n not in self.policy.ignore}
        return midnight.is_relative({"name": self.name, "arguments": keyed})

    def resources(
        self, caller: Identity, arguments: Mapping[str, Any]
    ) -> tuple[list[Resource], list[Resource]]:
        """Return the resources that a call names, and the parents of those its result will name.

        For the path `orders/{@result.id}`, the parent is `orders`.
        """
        if self._reads is not None and self.read_if and self.read_if.is_setting(arguments):
            return self.whole_reach(), []  # it changes what any later statement means
        values = self._values(caller, arguments)
        named: list[Resource] = []
        parents: list[Resource] = []
        for template in self.templates:
            if template.needs_result:
                parents += template.fill(values)
            else:
                named += template.fill(values)
        return named, parents

    def whole_reach(self) -> list[Resource]:
        """Return all that any call may write, and all that it may read if it has `read_if`."""
        templates = (*self.templates, *(self._reads or ()))
        return [resource for template in templates for resource in template.fill({})]

    def apart(self, label: str, scope: Scope) -> "Tool":
        """Return a copy that shares entries only with copies of the same label and scope."""
        other = copy.copy(self)
        other._prefix, other.scope = self._prefix + digests.part(label), scope
        return other

    def result_resources(
        self, caller: Identity, arguments: Mapping[str, Any]
    ) -> Callable[[Any], list[Resource]] | None:
        """Return a function from the call's result to the resources that the result names.

        Returns None if no path uses `{@result}`.
        """
        if not (templates := [template for template in self.templates if template.needs_result]):
            return None
        values = self._values(caller, arguments)
        later = [template.given(values) for template in templates]
        return lambda result: [found for fill in later for found in fill(result)]

    def _values(self, caller: Identity, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values of a path's placeholders. No argument can replace an `@` name."""
        ours = {"@user": caller.user, "@session": caller.session}
        tables = self.read_if.tables(arguments) if self.read_if else None
        return {**arguments, **ours, "@tables": tables, RESULT: None}
