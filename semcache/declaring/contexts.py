"""Keying a call's context: what a tool gets from its framework or thread, not as an argument.

Each field of a context has a dotted name, such as `ctx.deps.customer_id`. Calls share an entry only
if their fields are equal, apart from those that the tool's `ignore` lists.
"""

import contextlib
import importlib
import itertools
import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from datetime import date
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from semcache.declaring.fingerprints import Fingerprint
from semcache.declaring.fingerprints.descriptions import is_data, serial_of, vars_of
from semcache.keys import digests
from semcache.values.codec import Codec, Unstorable

# Gives the fields of a context, by name, as a framework would give them to the tool now.
ContextReader = Callable[[Fingerprint], Mapping[str, Any]]

# An argument is taken for a context if this is found in its name or its class's.
_CONTEXT = re.compile(r"ctx|context|runtime|runnableconfig|deps|\w+store$", re.IGNORECASE)
_PLAIN = (str, bytes, int, float, Decimal, UUID, Enum, PurePath, date, ZoneInfo)
_MAX_DEPTH = 4  # of the fields and items in a context variable


class Unkeyable(Exception):
    """Raised for a field of a context whose value can't be part of a key."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.kind = name, type(value).__name__


def keyed(
    context: Mapping[str, Any], ignore: Collection[str], arguments: Collection[str], codec: Codec
) -> dict[str, bytes]:
    """Return a digest for each field of a context that is not ignored. Raises `Unkeyable`."""
    found = {}
    for name, value in _fields(context):
        if not _is_ignored(name, ignore, arguments):
            try:
                found[name] = sha256(digests.encode({name: value}, codec)).digest()
            except Unstorable:
                raise Unkeyable(name, value) from None
    return found


def why_unkeyable(arguments: Mapping[str, Any], error: Unstorable, codec: Codec) -> str:
    """Explain why arguments can't be keyed, with a remedy if one is a framework's context."""
    for name, value in arguments.items():
        if _CONTEXT.search(f"{name} {type(value).__name__}"):
            try:
                keyed({name: value}, (), (), codec)
            except Unkeyable:
                return (
                    f"{name} is a context ({type(value).__name__}). If results depend on nothing "
                    f"in it but who is calling, give the tool ignore=[{name!r}], and take the "
                    "caller from it with identity="
                )
    return str(error)


def _is_ignored(name: str, ignore: Collection[str], arguments: Collection[str]) -> bool:
    """Return True if `ignore` covers a field of the context.

    `ctx.deps.db` is covered by any run of its parts, such as "ctx.deps" or "db". A run that doesn't
    start at the beginning counts only if no argument has that name.
    """
    return any(
        f"{name}.".startswith(f"{given}.")
        or (f".{given}." in f"{name}." and given not in arguments)
        for given in ignore
    )


def _fields(context: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the fields one level down, so that a client among them can be ignored alone."""
    for name, value in context.items():
        fields = _fields_of(value)
        if fields is None:
            yield name, value
        else:
            yield name, type(value).__name__
            yield from ((f"{name}.{field}", item) for field, item in fields.items())


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    """Return the fields of a dict, dataclass or model, or None for any other value."""
    if type(value) is dict:
        return value if all(type(key) is str for key in value) else None
    if isinstance(value, Collection) or not is_data(value):
        return None
    fields = vars_of(value)
    fields.pop("__pydantic_fields_set__", None)
    for hidden in ("__pydantic_extra__", "__pydantic_private__"):
        fields |= fields.pop(hidden, None) or {}
    return fields


# What a tool's code takes from its surroundings


def has_surroundings(fingerprint: Fingerprint) -> bool:
    """Return True if the code reads a context variable, thread-local or framework context."""
    return bool(fingerprint.found.per_call or _readers(fingerprint))


def framework_context(fingerprint: Fingerprint) -> dict[str, Any]:
    """Return what the framework functions that the tool calls, such as `get_runtime`, give."""
    context: dict[str, Any] = {}
    for reader in _readers(fingerprint):
        with contextlib.suppress(RuntimeError):  # called outside of a run
            context |= reader(fingerprint)
    return context


def variables(fingerprint: Fingerprint) -> dict[str, bytes]:
    """Describe the current values of the context variables and thread-locals that the tool reads.

    Plain values count, because they may say whose data is meant. So does a client or a request, by
    its identity. A database connection or a span is new for each request, and is left out.
    """
    found: dict[str, bytes] = {}
    named = fingerprint.names | fingerprint.reach.literals
    for name, variable in fingerprint.found.per_call:
        value = _value_of(variable)
        plain = _plain_part(value, named, _MAX_DEPTH)
        # A thread-local, like a dict, holds its clients under names.
        held = [value[key] for key in sorted(named & value.keys())] if type(value) is dict else []
        for each in (value, *held):
            if _may_select_account(each):
                plain += serial_of(each).hex()
        found[name] = found.get(name, b"") + plain.encode()  # two may have one name
    return found


def _may_select_account(value: Any) -> bool:
    """Return True for what looks like a client or a request, which may carry credentials."""
    cls = type(value)
    if value is None or issubclass(cls, _PLAIN) or is_data(value):
        return False
    return (
        hasattr(cls, "headers") or "headers" in vars_of(value) or "client" in cls.__name__.lower()
    )


def _plain_part(value: Any, named: set[str], depth: int) -> str:
    """Describe the plain values inside a value, down to `depth` levels.

    Of an object, only the fields that the tool names count. If it names none, all the fields of
    data count, since the tool may pass it on whole.
    """
    cls = type(value)
    if issubclass(cls, _PLAIN):
        return ascii(value)
    if not depth:
        return ""
    if cls in (list, tuple, set, frozenset):
        items = [_plain_part(item, named, depth - 1) for item in list(value)]
        return f"[{','.join(items if cls in (list, tuple) else sorted(items))}]"
    fields = dict(value) if issubclass(cls, dict) else vars_of(value)
    if issubclass(cls, tuple):  # a named one
        fields = dict(zip(getattr(cls, "_fields", itertools.count()), value, strict=False))
    used = [field for field in fields if field in named or str(field).lstrip("_") in named]
    if not used and is_data(value):
        used = list(fields)
    return ",".join(sorted(f"{f!a}:{_plain_part(fields[f], named, depth - 1)}" for f in used))


def _value_of(variable: Any) -> Any:
    """Return the current value of a context variable, thread-local or Flask proxy, if any."""
    if type(variable) is ContextVar:
        with contextlib.suppress(LookupError):
            return variable.get()
    elif issubclass(type(variable), threading.local):
        return vars(variable)
    else:
        with contextlib.suppress(RuntimeError):  # Flask's `g` or `request`, outside of a request
            return variable._get_current_object()
    return None


def _langgraph_runtime(fingerprint: Fingerprint) -> Mapping[str, Any]:
    runtime = importlib.import_module("langgraph.runtime").get_runtime()
    named = fingerprint.names & {"store", "previous", "execution_info", "server_info"}
    return {f"runtime.{name}": getattr(runtime, name, None) for name in ("context", *named)}


def _langgraph_store(fingerprint: Fingerprint) -> Mapping[str, Any]:
    return {"runtime.store": importlib.import_module("langgraph.config").get_store()}


def _langchain_config(fingerprint: Fingerprint) -> Mapping[str, Any]:
    config = importlib.import_module("langchain_core.runnables").ensure_config()
    steps = ("__", "checkpoint_", "langgraph_")  # the graph's own entries are new at each step
    parts = ["configurable", *fingerprint.reach.literals & {"metadata"}]
    given = (entry for part in parts for entry in config[part].items())
    return {"config": {name: value for name, value in given if not name.startswith(steps)}}


def _fastmcp_headers(fingerprint: Fingerprint) -> Mapping[str, Any]:
    headers = importlib.import_module("fastmcp.server.dependencies").get_http_headers(True)
    for name in ("content-length", "traceparent", "tracestate", "mcp-session-id"):
        if name not in fingerprint.reach.literals:
            headers.pop(name, None)
    return {"request.headers": headers}


def _fastmcp_state(fingerprint: Fingerprint) -> Mapping[str, Any]:
    """Return the context itself, which can't be keyed, if the tool reads session state.

    FastMCP's middleware replaces this field with the state's values. Without it the call is not
    cached.
    """
    context = importlib.import_module("fastmcp.server.dependencies").get_context()
    return {"ctx.state": context} if "get_state" in fingerprint.names else {}


# The functions by which a tool gets its context from a framework, by package and name.
_READERS: dict[tuple[str, str], ContextReader] = {
    ("langgraph", "get_runtime"): _langgraph_runtime,
    ("langgraph", "get_store"): _langgraph_store,
    ("langgraph", "get_config"): _langchain_config,
    ("langchain_core", "ensure_config"): _langchain_config,
    ("fastmcp", "get_context"): _fastmcp_state,
    ("fastmcp", "get_http_headers"): _fastmcp_headers,
    ("fastmcp", "get_http_request"): _fastmcp_headers,
    ("fastmcp", "_CurrentHeaders"): _fastmcp_headers,
    ("fastmcp", "_CurrentRequest"): _fastmcp_headers,
}


def _readers(fingerprint: Fingerprint) -> set[ContextReader]:
    """Return the readers for the framework functions that a tool's code can reach."""
    return {
        reader for (package, name), reader in _READERS.items() if fingerprint.uses(package, name)
    }
