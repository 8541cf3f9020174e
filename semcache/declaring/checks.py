"""Checks that refuse a policy which contradicts itself or its function, with `ConfigError`."""

import inspect
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from semcache.errors import ConfigError
from semcache.freshness.templates import Template
from semcache.keys import nested
from semcache.keys.binding import Binder
from semcache.policy import Policy, ReadIf
from semcache.support.validation import suggestion

# The settings that only a write takes, and those that any tool takes. The rest are for reads.
_WRITE_ONLY = {"writes", "idempotency_key"}
_ANY_KIND = {"version", "cost", "ignore", "instance_key"}


def of_kind(kind: str, policy: Policy) -> None:
    """Refuse settings that don't suit the kind of tool, such as `semantic` on a write."""
    given = {key for key, value in policy.given().items() if value is not None}
    if kind == "write":
        for key in sorted(given - _WRITE_ONLY - _ANY_KIND):
            raise ConfigError(f"{key} is for read tools, which need a ttl or a category")
    elif not policy.read_if:
        for key in sorted(given & _WRITE_ONLY):
            raise ConfigError(
                f"{key} is for write tools, which can't have a lifetime; a tool that does "
                "both needs read_if"
            )
    if kind == "workflow" and policy.semantic:
        raise ConfigError("a workflow is matched exactly; give `semantic` to its tools")
    if kind == "workflow" and policy.read_if:
        raise ConfigError("a workflow that writes is never stored, so it needs no read_if")


def loosely_matched(policy: Policy) -> dict[str, str]:
    """Return the arguments in which a hit may differ from the call that stored it.

    Each maps to the setting that allows this, which is "semantic" or "limit".
    """
    semantic = dict.fromkeys(policy.semantic.fields if policy.semantic else (), "semantic")
    return semantic | ({policy.limit: "limit"} if policy.limit else {})


def of_paths(kind: str, policy: Policy, templates: list[Template]) -> None:
    """Refuse an argument that has conflicting roles, such as ignored but named in `reads`."""
    loose = loosely_matched(policy)
    fields = set(policy.semantic.fields) if policy.semantic else set()
    if policy.limit in fields:
        raise ConfigError(f"{policy.limit!r} can't be both semantic and the limit")
    for path, name in product(loose, policy.ignore):
        if nested.overlap(path, name):
            raise ConfigError(f"{path!r} can't be both {loose[path]} and ignored")
    sql = policy.read_if.sql if isinstance(policy.read_if, ReadIf) else None
    if not sql and any("@tables" in template.names for template in templates):
        raise ConfigError('{@tables} needs read_if = { sql = "..." }')
    if sql in fields | set(policy.ignore):
        raise ConfigError("the SQL that read_if names can't be semantic or ignored")
    for name in sorted(fields & set(policy.files)):
        raise ConfigError(f"{name!r} can't both be semantic and name a file")
    if kind != "write":
        unkeyed = loose | dict.fromkeys(policy.ignore, "ignored")
        used = sorted({name for template in templates for name in template.names})
        for path, name in product(unkeyed, used):
            if nested.overlap(path, name):
                raise ConfigError(
                    f"reads names the {unkeyed[path]} argument {path!r}, so a hit could depend on "
                    "a resource that its entry doesn't watch; use the parent path"
                )


def of_function(
    kind: str,
    policy: Policy,
    templates: list[Template],
    function: Callable[..., Any],
    binder: Binder,
) -> str | None:
    """Refuse a function that can't be cached, or that lacks an argument which the policy names.

    Returns the name of the argument that `instance_key` stands in for, or None if there is no
    `instance_key`.
    """
    for layer in (function, inspect.unwrap(function), type(function).__call__):
        if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
            raise ConfigError("a generator does its work after it returns; return a list")
    known, rule = binder.names, policy.read_if
    if not binder.extra:
        _check_names("a path", _arguments(templates), known)
        _check_names("files", policy.files, known)
        if isinstance(rule, ReadIf):
            _check_names("read_if", [rule.sql or rule.argument or ""], known)
        if isinstance(policy.refresh_if, dict):
            flags = [name.partition(".")[0] for name in policy.refresh_if]
            _check_names("refresh_if", flags, known)
        # A dotted name is a field of a context, which only a call can show.
        _check_names("ignore", [name for name in policy.ignore if "." not in name], known)
        for path, setting in loosely_matched(policy).items():
            _check_names(setting, [nested.argument(path)], known)
        if isinstance(policy.idempotency_key, str):
            _check_names("idempotency_key", [policy.idempotency_key], known)
    if policy.instance_key is not None:
        if not known or inspect.ismethod(function):
            raise ConfigError("instance_key is for a method that is decorated in its class")
        return known[0]
    if kind != "write" and known[:1] in (["self"], ["cls"]) and known[0] not in policy.ignore:
        raise ConfigError(
            f"a method needs instance_key=..., or ignore=[{known[0]!r}] if all instances "
            "give the same answers"
        )
    return None


def _arguments(templates: list[Template]) -> set[str]:
    return {name for template in templates for name in template.arguments}


def _check_names(what: str, used: Iterable[str], known: list[str]) -> None:
    for name in sorted(set(used) - set(known)):
        hint = suggestion(name, known) if known else ""
        raise ConfigError(f"{what} names {name!r}, which is not an argument{hint}")
