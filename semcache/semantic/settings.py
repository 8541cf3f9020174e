"""A tool's semantic settings."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from semcache.validation import Seconds, Settings, Share

Similarity = Annotated[float, Field(gt=0, le=1, strict=True)]


class Semantic(Settings):
    """Let calls whose named text arguments mean the same share a result."""

    fields: Annotated[tuple[str, ...], Field(min_length=1)]
    threshold: Similarity = 0.92
    guard: bool = True
    shadow: bool = False

    model: Any = None  # a hub name, a folder or an embedder; the default model if None
    device: str | None = None
    calibrated_on: str | None = None  # the fingerprint that `calibrate` chose the threshold with

    verifier: Literal["nli"] | Callable[[str, str], Any] | None = None
    verifier_timeout: Seconds = 2.0

    max_error: Share | None = None  # turns the judge on
    confidence: Share = 0.9
    candidate_threshold: Similarity = 0.70
    same_result: Any = None
    judge: str | None = None  # a saved judge to start from

    def __init__(self, /, *fields: str, **values: Any) -> None:
        super().__init__(**({"fields": fields} if fields else {}), **values)
