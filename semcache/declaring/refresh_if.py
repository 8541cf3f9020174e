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
    first, *rest = name.split("_")
    camel = first + "".join(map(str.title, rest))
    return {name, name.replace("_", "-"), name.replace("_", ""), camel}


# The arguments that ask for fresh data without being named in a policy, and the value that does.
USUAL_FLAGS = {
    spelling: value
    for names, value in ((_REFRESH_IF_TRUE, True), (_REFRESH_IF_FALSE, False))
    for name in names.split()
    for spelling in _spellings(name)
}


class RefreshTest:
    """Applies a `refresh_if`: a function of the arguments, or a table of arguments and values."""

    def __init__(self, rule: Rule) -> None:
        self._function = rule if callable(rule) else None
        flags = {} if callable(rule) else rule
        self._flags = {name: _text(value) for name, value in flags.items()}
        self._arguments = frozenset(name.partition(".")[0] for name in flags)

    def asks(self, arguments: Arguments) -> bool:
        """Whether the call must go to the tool. If the user's function raises, it must."""
        if self._function is None:
            return not self._arguments.isdisjoint(arguments) and bool(self._raised(arguments))
        try:
            return bool(self._function(dict(arguments)))
        except Exception:
            return True

    def plain_forms(self, arguments: Arguments) -> list[dict[str, Any]]:
        """The same call without the request: with its flags left out, None or turned off.

        Their entries are older than what the caller is about to see, so a refresh drops them.
        """
        absent = unset = off = dict(arguments)
        for name in self._raised(arguments):
            absent = _replaced(absent, name, _ABSENT)
            unset = _replaced(unset, name, None)
            off = _replaced(off, name, _OPPOSITES.get(self._flags[name]))
        return [absent, unset, off]

    def _raised(self, arguments: Arguments) -> list[str]:
        """The flags that have their value in this call."""
        return [name for name, text in self._flags.items() if _text(_get(arguments, name)) == text]


def refresh_test(rule: Rule | None, binder: Binder | None) -> RefreshTest | None:
    """The test for a tool, or None if no call of it can ask for fresh data."""
    if callable(rule):
        return RefreshTest(rule)
    if rule == {}:  # the way to turn the usual flags off; any other table adds to them
        return None
    usual = USUAL_FLAGS
    if binder:  # a flag that is raised by default is no request of the caller's
        defaults = binder.with_defaults({})
        usual = {
            name: value
            for name, value in USUAL_FLAGS.items()
            if (binder.extra or name in binder.names) and defaults.get(name) is not value
        }
    flags = {**usual, **(rule or {})}
    return RefreshTest(flags) if flags else None


_ABSENT = object()


def _text(value: Any) -> str:
    if isinstance(value, Enum):
        value = value.value
    text = str(value).lower() if isinstance(value, str | int) else ""
    return _FLAG_TEXTS.get(text, text)


def _get(value: Any, name: str) -> Any:
    """An argument, or with a name such as "options.refresh" a field of one."""
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def _replaced(fields: Any, name: str, value: Any) -> Any:
    """A copy of nested dicts, with one field changed or left out. Objects stay as they are."""
    if not isinstance(fields, Mapping):
        return fields
    step, _, rest = name.partition(".")
    if rest:
        value = _replaced(fields[step], rest, value)
    return {key: item for key, item in {**fields, step: value}.items() if item is not _ABSENT}
