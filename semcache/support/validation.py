"""The base of every settings model, with errors that a user can act on."""

import difflib
from collections.abc import Collection
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from semcache.errors import ConfigError


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


# The types of settings. A `Share` is strictly between 0 and 1, and a `Rate` may be either.
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True), BeforeValidator(_seconds)]
Share = Annotated[float, Field(gt=0, lt=1, strict=True)]
Rate = Annotated[float, Field(ge=0, le=1, strict=True)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]
Count = Annotated[int, Field(gt=0, strict=True)]

# What a caller may pass for `Seconds` and for `Names`, before validation converts it.
Duration = float | timedelta
OneOrMore = str | Collection[str]


def suggestion(word: str, choices: Any) -> str:
    """Return the end of a message about an unknown word: the nearest choice, or all of them."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else f"; choose from {', '.join(choices)}"


class Settings(BaseModel):
    """Frozen settings that raise `ConfigError`, naming the key, when they are invalid."""

    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)

    def __init__(self, /, **values: Any) -> None:
        known = type(self).model_fields
        for key in values.keys() - known.keys():
            raise ConfigError(f"unknown key {key!r}{suggestion(key, known)}")
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise ConfigError(_describe(error)) from None

    def given(self) -> dict[str, Any]:
        """Return the settings that were passed, from which a changed copy can be made."""
        return {key: getattr(self, key) for key in self.model_fields_set}


def _describe(error: ValidationError) -> str:
    """Return pydantic's error as one line that names the setting."""
    # A union reports once for each branch; the branch with a message of ours got furthest.
    problem = min(error.errors(), key=lambda found: found["type"] != "value_error")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        given = repr(problem["input"])
        if "://" in given:  # a URL may hold a password
            given = f"this {type(problem['input']).__name__}"
        message = f"{message[0].lower()}{message[1:]}, not {given:.60}"
    return f"{problem['loc'][0]}: {message}" if problem["loc"] else message
