"""A drafted policy: for each tool, its lines and the evidence for each."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from semcache.evaluation.suggest.reach import WriteReach
from semcache.freshness.resources import PUBLIC
from semcache.support.toml_text import toml_value

AUDIT = 0.02


class DraftLine(NamedTuple):
    value: Any
    why: str


@dataclass
class ToolDraft:
    """An "uncached" tool is named like a read, but changes by itself or has too few repeats."""

    kind: Literal["read", "write", "both", "uncached"]
    why: str
    sure: bool
    calls: int
    given: dict[str, Any]  # its table in the policy that we start from
    repeats: int = 0  # identical calls that returned the same result
    lines: dict[str, DraftLine] = field(default_factory=dict)
    paths: dict[str, list[DraftLine]] = field(
        default_factory=dict
    )  # to add to `reads` and `writes`
    offers: dict[str, DraftLine] = field(
        default_factory=dict
    )  # lines that only a person may turn on

    @property
    def settings(self) -> dict[str, Any]:
        paths = {key: self.all_paths(key) for key in self.paths}
        return self.given | {key: line.value for key, line in self.lines.items()} | paths

    def all_paths(self, key: str) -> list[str]:
        return [*self.given_paths(key), *(line.value for line in self.paths.get(key, ()))]

    def given_paths(self, key: str) -> list[str]:
        paths = self.given.get(key, [])
        return [paths] if isinstance(paths, str) else list(paths)


@dataclass
class Draft:
    tools: dict[str, ToolDraft]
    reaches: list[WriteReach]

    @cached_property
    def warnings(self) -> dict[str, list[str]]:
        """For each write that is taken to leave alone a read of its own subject."""
        found: dict[str, list[str]] = {}
        for reach in self.reaches:
            written = "writes" in self.tools[reach.write].given  # by a person
            if (reach.extent, reach.kinship) == ("none", "same subject") and not written:
                path = toml_value(parent([*self.tools[reach.read].all_paths("reads"), ""][0]))
                found.setdefault(reach.write, []).append(
                    f"taken not to change {reach.read}, despite their names: {reach.calm:,} "
                    f"repeats held. If tests undid its changes, add {path} to its `writes`."
                )
        return found


def parent(template: str) -> str:
    """A path up to its first placeholder."""
    public = PUBLIC * template.startswith(PUBLIC)
    parts = template.removeprefix(public).split("/")
    return public + "/".join(takewhile(lambda part: not re.search("[{*]", part), parts))
