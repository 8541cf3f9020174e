"""A drafted policy: for each tool, its lines and the evidence for each."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from semcache.evaluation.suggesting.reach import Reach

AUDIT = 0.02


class Line(NamedTuple):
    value: Any
    why: str


@dataclass
class ToolDraft:
    """An "uncached" tool is named like a read, but its result changes by itself."""

    kind: Literal["read", "write", "both", "uncached"]
    why: str
    sure: bool
    calls: int
    given: dict[str, Any]  # its table in the policy that we start from
    repeats: int = 0  # identical calls that returned the same result
    lines: dict[str, Line] = field(default_factory=dict)
    paths: dict[str, list[Line]] = field(default_factory=dict)  # to add to `reads` and `writes`
    offers: dict[str, Line] = field(default_factory=dict)  # lines that only a person may turn on

    @property
    def settings(self) -> dict[str, Any]:
        paths = {
            key: [*self.given_paths(key), *(line.value for line in lines)]
            for key, lines in self.paths.items()
        }
        return self.given | {key: line.value for key, line in self.lines.items()} | paths

    def given_paths(self, key: str) -> list[str]:
        paths = self.given.get(key, [])
        return [paths] if isinstance(paths, str) else list(paths)


@dataclass
class Draft:
    tools: dict[str, ToolDraft]
    reaches: list[Reach]
