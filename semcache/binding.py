"""Turning a call's positional and keyword arguments into one dict by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

_Kind = inspect.Parameter


class Binder:
    """Binds calls to a function's signature, with defaults filled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        self.names = [p.name for p in parameters if p.kind is not _Kind.VAR_KEYWORD]
        self.extra = next((p.name for p in parameters if p.kind is _Kind.VAR_KEYWORD), None)
        self._known = frozenset(self.names)
        self._positional = [p.name for p in parameters if p.kind is _Kind.POSITIONAL_OR_KEYWORD]
        self._defaults = {p.name: p.default for p in parameters if p.default is not _Kind.empty}
        self._plain = all(
            p.kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY) for p in parameters
        )

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Raises the TypeError that a wrong call deserves."""
        if self._plain:  # Signature.bind alone would take as long as the rest of a hit
            given = dict(zip(self._positional, args, strict=False), **kwargs)
            arguments = self._defaults | given
            if len(given) == len(args) + len(kwargs) and arguments.keys() == self._known:
                return arguments
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        # Spread **kwargs, so that templates, `ignore` and semantic fields can name them.
        extra = arguments.pop(self.extra, {}) if self.extra else {}
        return arguments | {f"**{n}" if n in arguments else n: v for n, v in extra.items()}

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._defaults, **arguments}
