"""What a judge says about itself."""

from typing import Literal

import msgspec

State = Literal["learning", "serving", "stopped"]


class JudgeStatus(msgspec.Struct, frozen=True):
    """The rate and its interval estimate the wrong share of the hits served. None before any."""

    labels: int
    error_rate: float | None
    error_low: float | None
    error_high: float | None
    state: State
    audits: int = 0
    stopped_tenants: int = 0
