"""Recognising a call that asks for fresh data, such as `get_page(force_refresh=True)`."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from semcache.keys.binding import Binder

Arguments = Mapping[str, Any]
Rule = Mapping[str, Any] | Callable[[dict[str, Any]], Any]

_REFRESH_IF_TRUE = """refresh force force_refresh force_reload force_fetch force_update force_fresh
    hard_refresh reload refetch fresh no_cache bypass_cache skip_cache ignore_cache disable_cache
    refresh_cache clear_cache invalidate_cache bust_cache cache_bust"""
_REFRESH_IF_FALSE = "cache cached use_cache use_cached from_cache allow_cache allow_cached"
# Models often send a flag as text or as a number.
_FLAG_TEXTS = {"1": "true", "yes": "true", "0": "false", "no": "false"}
_OPPOSITES = {"true": False, "false": True}


def _spellings(name: str) -> set[str]:
    """Return the ways to write a name: no_cache, no-cache, nocache and noCache."""
    first, *rest = name.split("_")
    camel = first + "".join(map(str.title, rest))
    return {name, name.replace("_", "-"), name.replace("_", ""), camel}


# The flags that work without being named in a policy, each with the value that asks for fresh data.
USUAL_FLAGS = {
    spelling: value
    for names, value in ((_REFRESH_IF_TRUE, True), (_REFRESH_IF_FALSE, False))
    for name in names.split()
    for spelling in _spellings(name)
}


class RefreshTest:
    """Applies `refresh_if`, which is a function of the arguments or a table of flags."""

    def __init__(self, rule: Rule) -> None:
        self._function = rule if callable(rule) else None
        flags = {} if callable(rule) else rule
        self._flags = {name: _text(value) for name, value in flags.items()}
        self._arguments = frozenset(name.partition(".")[0] for name in flags)

    def asks(self, arguments: Arguments) -> bool:
        """Return True if the call asks for fresh data, or if the user's function raises."""
        if self._function is None:
            return not self._arguments.isdisjoint(arguments) and bool(self._raised(arguments))
        try:
            return bool(self._function(dict(arguments)))
        except Exception:
            return True

    def plain_forms(self, arguments: Arguments) -> list[dict[str, Any]]:
        """Return the same call with its refresh flags left out, set to None, and turned off.

        The entries of those calls are older than what the caller is about to see, so a refresh
        drops them.
        """
        absent = unset = off = dict(arguments)
        for name in self._raised(arguments):
            absent = _replaced(absent, name, _ABSENT)
            unset = _replaced(unset, name, None)
            off = _replaced(off, name, _OPPOSITES.get(self._flags[name]))
        return [absent, unset, off]

    def _raised(self, arguments: Arguments) -> list[str]:
        """Return the names of the flags that ask for fresh data in this call."""
        return [name for name, text in self._flags.items() if _text(_get(arguments, name)) == text]


def refresh_test(rule: Rule | None, binder: Binder | None) -> RefreshTest | None:
    """Return the test for a tool, or None if no call of it can ask for fresh data."""
    if callable(rule):
        return RefreshTest(rule)
    if rule == {}:  # the way to turn the usual flags off; any other table adds to them
        return None
    usual = USUAL_FLAGS
    if binder:  # a flag whose default asks for fresh data is not the caller's request
        defaults = binder.with_defaults({})
        usual = {
            name: value
            for name, value in USUAL_FLAGS.items()
            if (binder.extra or name in binder.names) and defaults.get(name) is not value
        }
    flags = {**usual, **(rule or {})}
    return RefreshTest(flags) if flags else None


_ABSENT = object()  # tells `_replaced` to leave a field out


def _text(value: Any) -> str:
    """Normalise a flag's value, so that True, 1 and "yes" all compare equal."""
    if isinstance(value, Enum):
        value = value.value
    text = str(value).lower() if isinstance(value, str | int) else ""
    return _FLAG_TEXTS.get(text, text)


def _get(value: Any, name: str) -> Any:
    """Return an argument, or for a name such as "options.refresh" a field of one."""
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def _replaced(fields: Any, name: str, value: Any) -> Any:
    """Copy nested dicts with one field changed or left out. Other objects stay as they are."""
    if not isinstance(fields, Mapping):
        return fields
    step, _, rest = name.partition(".")
    if rest:
        value = _replaced(fields[step], rest, value)
    return {key: item for key, item in {**fields, step: value}.items() if item is not _ABSENT}
