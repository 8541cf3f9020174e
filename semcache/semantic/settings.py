"""`Semantic`: the settings that let differently worded calls of a tool share a result."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self, TypedDict, Unpack

from pydantic import Field, field_validator, model_validator

from semcache.semantic.comparators import SameResult, as_relevant, share_a_first_item
from semcache.semantic.text import normalise
from semcache.support.validation import Duration, Names, OneOrMore, Seconds, Settings, Share
from semcache.values import equality

_LONGEST_SYNONYM = 100  # characters
SEARCH_THRESHOLD = 0.45  # the default in search mode, where the result is checked as well
_SEARCH_CANDIDATES = 6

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
    """Lets calls share a result when their text arguments mean the same.

    Give it to a read as `semantic`. The call's other arguments must still be equal. A semantic hit
    can be wrong, so measure it with `shadow` or `semcache calibrate`.

    Args:
        *names: The text arguments, each of which must match on its own. A dotted name, such as
            `"args.query"`, reaches into a dict or a model.

    Keyword Args:
        fields: The same names as a list, as a config file gives them.
        search: Use search mode, for a tool that ranks items by relevance to one text argument. A
            cached result is then served if it suits the new query. Default: False.
        items: In search mode: a dotted path to the texts in a result, or a function that lists
            them. Default: they are looked for in the usual places.
        threshold: The least cosine similarity for a hit. Default: 0.92, or 0.45 in search mode.
        guard: Check by rule that two texts agree in their numbers, names, negations and the like.
            Without it, similarity alone decides. Default: True.
        shadow: Always run the tool, and report what would have been served. Default: False.
        keywords: Say that the tool ignores word order. Default: False.
        synonyms: Groups of words or phrases that the tool takes alike, such as
            `[["k8s", "kubernetes"]]`. Default: none.
        model: The embedder: a hub name, a folder, or a function from text to a vector. Default:
            all-MiniLM-L6-v2 on ONNX.
        device: Where PyTorch runs a model, such as `"cuda"`. Default: chosen for you.
        calibrated_on: The signature of the model that `calibrate` chose the threshold with. Any
            other model draws a warning. Default: none.
        verifier: Decides the pairs that the guard is unsure of: `"nli"`, or a function of two
            texts, sync or async, that gives a bool or a score. Default: such pairs miss.
        verifier_timeout: The longest wait for the verifier, in seconds. Default: 2.
        max_error: The share of semantic hits that may be wrong. It turns on the judge, which learns
            from the tool's results which matches to serve. Default: off.
        confidence: How sure the judge must be that it keeps to `max_error`. Default: 0.9.
        candidate_threshold: The least similarity at which the judge or `shadow_pairs` looks at a
            candidate. Default: 0.70.
        same_result: When two results are the same answer, for shadow mode, audits and the judge: a
            function `(cached, fresh)`, a dict with fields to `ignore` or the `overlap` that lists
            need, or `"relevance"` to ask a cross-encoder. Default: when they are equal or, in
            search mode, when one list holds the other's first item.
        judge: A file from `Cache.save_judge` to start from. It needs `max_error`. Default: none.

    Raises:
        ConfigError: A setting is unknown or invalid.

    Examples:
        >>> from semcache import Semantic
        >>> @cache.read(ttl=3600, semantic=Semantic("question"))
        ... def ask(question):
        ...     print("asking")
        ...     return "Use the reset link."
        >>> ask("How do I reset my password?")
        asking
        'Use the reset link.'
        >>> ask("how can I reset my password")
        'Use the reset link.'
    """

    fields: Annotated[Names, Field(min_length=1)]
    search: bool = False
    items: str | Callable[[Any], Any] | None = None
    threshold: Similarity = 0.92
    guard: bool = True
    shadow: bool = False
    keywords: bool = False
    synonyms: tuple[tuple[str, ...], ...] = ()

    model: Any = None
    device: str | None = None
    calibrated_on: str | None = None

    verifier: Literal["nli"] | Callable[[str, str], Any] | None = None
    verifier_timeout: Seconds = 2.0

    max_error: Share | None = None
    confidence: Share = 0.9
    candidate_threshold: Similarity = 0.70

    same_result: Literal["relevance"] | Callable[[Any, Any], Any] | None = None
    judge: str | None = None

    def __init__(self, /, *names: str, **settings: Unpack[SemanticKeywords]) -> None:
        positional: dict[str, Any] = {"fields": names} if names else {}
        super().__init__(**positional, **settings)

    @field_validator("synonyms", mode="before")
    @classmethod
    def _groups(cls, value: Any) -> Any:
        example = 'such as [["k8s", "kubernetes"]]'
        if not isinstance(value, list | tuple):
            raise ValueError(f"give a list of groups, {example}")
        group_of: dict[str, int] = {}
        for number, group in enumerate(value):
            if not isinstance(group, list | tuple) or len(group) < 2:
                raise ValueError(f"give groups of two or more, {example}, not {group!r:.60}")
            for entry in group:
                if not isinstance(entry, str) or len(entry) > _LONGEST_SYNONYM:
                    most = f"at most {_LONGEST_SYNONYM} characters"
                    raise ValueError(f"{entry!r:.60} is not a text of {most}")
                if not any(map(str.isalnum, entry)):
                    raise ValueError(f"{entry!r} holds no word")
                if group_of.setdefault(normalise(entry).lower(), number) != number:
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
            vars(self)["threshold"] = SEARCH_THRESHOLD  # so that it still counts as not given
        return self

    @property
    def tried(self) -> int | None:
        """How many candidates to check, or None for all.

        Search mode needs a limit, because nearly every candidate reaches its low threshold.
        """
        return _SEARCH_CANDIDATES if self.search else None

    @property
    def floor(self) -> float:
        """The least similarity at which a candidate is looked at."""
        if self.max_error and not self.search:
            return min(self.candidate_threshold, self.threshold)
        return self.threshold

    def same(self, cached: Any, fresh: Any, query: str = "") -> bool:
        """Return True if a cached result would have done in place of the fresh one.

        It applies `same_result`, and so may run a model.

        Raises:
            NotComparable: The comparator can't tell, for results of this form.
        """
        if callable(self.same_result):
            return bool(self.same_result(cached, fresh))
        if equality.same(cached, fresh):
            return True
        if self.same_result == "relevance":
            return as_relevant(cached, fresh, query, self.items, self.device)
        return self.search and share_a_first_item(cached, fresh, query, self.items)
