"""A tool's semantic settings."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self, TypedDict, Unpack

from pydantic import Field, field_validator, model_validator

from semcache.semantic.comparators import SameResult, as_relevant, share_a_first_item
from semcache.semantic.text import normalise
from semcache.support.validation import Duration, Names, OneOrMore, Seconds, Settings, Share
from semcache.values import equality

_LONGEST_SYNONYM = 100
SEARCH_THRESHOLD = 0.45

Similarity = Annotated[float, Field(gt=0, le=1, strict=True)]


class SameResultTable(TypedDict, total=False):
    """`same_result` as a dict, for editors and type checkers."""

    ignore: OneOrMore
    overlap: float | None


class SemanticKeywords(TypedDict, total=False):
    """The keywords of `Semantic`, or a dict in its place, for editors and type checkers."""

    fields: OneOrMore
    search: bool
    items: str | Callable[[Any], object] | None
    threshold: float
    guard: bool
    shadow: bool
    keywords: bool
    synonyms: Sequence[Sequence[str]]
    model: Any
    device: str | None
    calibrated_on: str | None
    verifier: Literal["nli"] | Callable[[str, str], object] | None
    verifier_timeout: Duration
    max_error: float | None
    confidence: float
    candidate_threshold: float
    same_result: Literal["relevance"] | SameResultTable | Callable[[Any, Any], object] | None
    judge: str | os.PathLike[str] | None


class Semantic(Settings):
    """Let calls whose named text arguments mean the same share a result."""

    fields: Annotated[Names, Field(min_length=1)]
    search: bool = False  # the tool ranks items by relevance to its one text argument
    items: str | Callable[[Any], Any] | None = None  # where a result has them, if not found
    threshold: Similarity = 0.92  # SEARCH_THRESHOLD in search mode
    guard: bool = True
    shadow: bool = False
    keywords: bool = False  # the tool ignores word order
    synonyms: tuple[tuple[str, ...], ...] = ()  # groups of words or phrases that it takes alike

    model: Any = None  # a hub name, a folder or an embedder; the default model if None
    device: str | None = None
    calibrated_on: str | None = None  # the model signature that `calibrate` gave

    verifier: Literal["nli"] | Callable[[str, str], Any] | None = None
    verifier_timeout: Seconds = 2.0

    max_error: Share | None = None  # turns the judge on
    confidence: Share = 0.9
    candidate_threshold: Similarity = 0.70
    # If None: equality or, in search mode, whether one list has the other's first item.
    same_result: Literal["relevance"] | Callable[[Any, Any], Any] | None = None
    judge: str | None = None  # a saved judge to start from

    def __init__(self, /, *names: str, **settings: Unpack[SemanticKeywords]) -> None:
        positional: dict[str, Any] = {"fields": names} if names else {}
        super().__init__(**positional, **settings)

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
        if value not in (None, "relevance") and not callable(value):
            forms = '"relevance", { ignore = ["field"] } or { overlap = 0.8 }'
            raise ValueError(f"give a function, {forms}")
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

    @model_validator(mode="after")
    def _search_mode(self) -> Self:
        if self.search and len(self.fields) > 1:
            raise ValueError("search mode takes one text argument: the query")
        if self.items is not None and not self.search:
            raise ValueError("items says where a search tool's results are, so it needs search")
        if self.search and "threshold" not in self.model_fields_set:
            vars(self)["threshold"] = SEARCH_THRESHOLD
        return self

    @property
    def tried(self) -> int | None:
        """The most candidates to check. In search mode nearly all reach the threshold."""
        return 6 if self.search else None

    @property
    def floor(self) -> float:
        """The least similarity at which a candidate is looked at."""
        if self.max_error and not self.search:
            return min(self.candidate_threshold, self.threshold)
        return self.threshold

    def same(self, cached: Any, fresh: Any, query: str = "") -> bool:
        """Whether a cached result would have done in place of the fresh one. May run a model.

        Raises `NotComparable` if the comparator can't tell, for results of this form.
        """
        if callable(self.same_result):
            return bool(self.same_result(cached, fresh))
        if equality.same(cached, fresh):
            return True
        if self.same_result == "relevance":
            return as_relevant(cached, fresh, query, self.items, self.device)
        return self.search and share_a_first_item(cached, fresh, query, self.items)
