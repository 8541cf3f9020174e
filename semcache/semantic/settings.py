"""A tool's semantic settings."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from semcache.semantic.comparators import SameResult
from semcache.semantic.text import normalise
from semcache.support.validation import Names, Seconds, Settings, Share
from semcache.values import equality

_LONGEST_SYNONYM = 100

Similarity = Annotated[float, Field(gt=0, le=1, strict=True)]


class Semantic(Settings):
    """Let calls whose named text arguments mean the same share a result."""

    fields: Annotated[Names, Field(min_length=1)]
    threshold: Similarity = 0.92
    guard: bool = True
    shadow: bool = False
    keywords: bool = False  # the tool ignores word order
    synonyms: tuple[tuple[str, ...], ...] = ()  # groups of words or phrases that it takes alike

    model: Any = None  # a hub name, a folder or an embedder; the default model if None
    device: str | None = None
    calibrated_on: str | None = None  # the fingerprint that `calibrate` chose the threshold with

    verifier: Literal["nli"] | Callable[[str, str], Any] | None = None
    verifier_timeout: Seconds = 2.0

    max_error: Share | None = None  # turns the judge on
    confidence: Share = 0.9
    candidate_threshold: Similarity = 0.70
    same_result: Callable[[Any, Any], Any] | None = None  # equality if None
    judge: str | None = None  # a saved judge to start from

    def __init__(self, /, *fields: str, **values: Any) -> None:
        super().__init__(**({"fields": fields} if fields else {}), **values)

    @field_validator("synonyms", mode="before")
    @classmethod
    def _groups(cls, value: Any) -> Any:
        example = 'such as [["k8s", "kubernetes"]]'
        if not isinstance(value, list | tuple):
            raise ValueError(f"give a list of groups, {example}")
        seen: dict[str, int] = {}
        for number, group in enumerate(value):
            if not isinstance(group, list | tuple) or len(group) < 2:
                raise ValueError(f"give groups of two or more, {example}, not {group!r:.60}")
            for entry in group:
                if not isinstance(entry, str) or len(entry) > _LONGEST_SYNONYM:
                    most = f"at most {_LONGEST_SYNONYM} characters"
                    raise ValueError(f"{entry!r:.60} is not a text of {most}")
                if not any(map(str.isalnum, entry)):
                    raise ValueError(f"{entry!r} holds no word")
                if seen.setdefault(normalise(entry).lower(), number) != number:
                    raise ValueError(f"{entry!r} is in two groups; join them or choose one")
        return value

    @field_validator("same_result", mode="before")
    @classmethod
    def _comparator(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return SameResult(**value)
        if value is not None and not callable(value):
            raise ValueError('give a function, { ignore = ["field"] } or { overlap = 0.8 }')
        if inspect.iscoroutinefunction(value):
            raise ValueError("give a plain function, not an async one")
        return value

    @field_validator("judge", mode="before")
    @classmethod
    def _path(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _judge_has_a_budget(self) -> Self:
        if self.judge is not None and self.max_error is None:
            raise ValueError("a saved judge needs max_error, the budget that it must keep to")
        return self

    @property
    def floor(self) -> float:
        """The least similarity at which a candidate is looked at."""
        return min(self.candidate_threshold, self.threshold) if self.max_error else self.threshold

    def same(self, a: Any, b: Any) -> bool:
        """Whether two results are the same answer, by `same_result`."""
        return bool((self.same_result or equality.same)(a, b))
