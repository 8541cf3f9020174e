"""Turning a call's positional and keyword arguments into one dict by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

_Kind = inspect.Parameter


class Binder:
    """Binds calls to a function's signature, with defaults filled.

    `bind` is called as the function would be, and raises the TypeError that a wrong call deserves.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        self.names = [p.name for p in parameters if p.kind is not _Kind.VAR_KEYWORD]
        self.extra = next((p.name for p in parameters if p.kind is _Kind.VAR_KEYWORD), None)
        self._defaults = {p.name: p.default for p in parameters if p.default is not _Kind.empty}
        by_name = self._compile(parameters)
        by_name.__qualname__ = getattr(function, "__qualname__", repr(function))
        self.bind = self._spreading(by_name, self.extra) if self.extra else by_name

    def _compile(self, parameters: list[inspect.Parameter]) -> Callable[..., dict[str, Any]]:
        """Let Python do the binding: `Signature.bind` would take as long as the rest of a hit.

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
    def _spreading(
        by_name: Callable[..., dict[str, Any]], extra: str
    ) -> Callable[..., dict[str, Any]]:
        """Spread **kwargs, so that templates, `ignore` and semantic fields can name them."""

        def bind(*args: Any, **kwargs: Any) -> dict[str, Any]:
            arguments = by_name(*args, **kwargs)
            rest = arguments.pop(extra)
            return arguments | {f"**{n}" if n in arguments else n: v for n, v in rest.items()}

        return bind

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._defaults, **arguments}
