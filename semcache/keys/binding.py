"""Turning a call's positional and keyword arguments into one dict by name."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

_Kind = inspect.Parameter
Bind = Callable[..., dict[str, Any]]

# From 3.14 a signature evaluates annotations, and a name imported only for type checking raises.
_UNEVALUATED: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _UNEVALUATED["annotation_format"] = Format.FORWARDREF


def is_async(function: Any) -> bool:
    """Return True for a coroutine function, or an object whose `__call__` is one."""
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Binder:
    """Binds calls to a function's signature, with defaults filled.

    `bind` is called as the function would be, and raises the TypeError that a wrong call deserves.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(function, **_UNEVALUATED).parameters.values())
        self.names = [p.name for p in parameters if p.kind is not _Kind.VAR_KEYWORD]
        self.extra = next((p.name for p in parameters if p.kind is _Kind.VAR_KEYWORD), None)
        self._defaults = {p.name: p.default for p in parameters if p.default is not _Kind.empty}
        by_name = self._compile(parameters)
        by_name.__qualname__ = getattr(function, "__qualname__", repr(function))
        self.bind = self._spreading(by_name, self.extra) if self.extra else by_name
        if hasattr(function, "__wrapped__"):
            self.bind = self._lenient(self.bind)

    def _compile(self, parameters: list[inspect.Parameter]) -> Bind:
        """Build a function with the same parameters that returns its arguments as a dict.

        `Signature.bind` would take as long as the rest of a hit.
        As in `dataclasses`, the source holds nothing but the parameters' names.
        """
        bare = inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters])
        items = ", ".join(f"{p.name!r}: {p.name}" for p in parameters)
        by_name = eval(f"lambda {str(bare)[1:-1]}: {{{items}}}", {})
        keywords = {p.name for p in parameters if p.kind is _Kind.KEYWORD_ONLY}
        by_name.__defaults__ = tuple(v for n, v in self._defaults.items() if n not in keywords)
        by_name.__kwdefaults__ = {n: v for n, v in self._defaults.items() if n in keywords}
        return by_name  # type: ignore[no-any-return]

    @staticmethod
    def _spreading(by_name: Bind, extra: str) -> Bind:
        """Spread **kwargs, so that templates, `ignore` and semantic fields can name them."""

        def bind(*args: Any, **kwargs: Any) -> dict[str, Any]:
            arguments = by_name(*args, **kwargs)
            rest = arguments.pop(extra)
            return arguments | {f"**{n}" if n in arguments else n: v for n, v in rest.items()}

        return bind

    @staticmethod
    def _lenient(strict: Bind) -> Bind:
        """Accept calls that don't fit the signature, for a function that another decorator wraps.

        That decorator may supply arguments itself. Positional arguments then have no names, so a
        resource path that names one falls back to its parent.
        """

        def bind(*args: Any, **kwargs: Any) -> dict[str, Any]:
            try:
                return strict(*args, **kwargs)
            except TypeError:
                return {**kwargs, "*": args}

        return bind

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments of a call by name, with the function's defaults filled in."""
        return {**self._defaults, **arguments}
