"""Holds a drafted config: for each tool, its lines and the evidence for each."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from semcache.evaluation.suggest.reach import WriteReach
from semcache.freshness.resources import PUBLIC
from semcache.support.toml_text import toml_value

# The share of hits that a drafted config checks against the tool.
AUDIT = 0.02


class DraftLine(NamedTuple):
    """A setting's value, and the evidence that is written beside it as a comment."""

    value: Any
    why: str


@dataclass
class ToolDraft:
    """The drafted policy of one tool.

    An "uncached" tool is named like a read, but changes by itself or has too few repeats.
    """

    kind: Literal["read", "write", "both", "uncached"]
    why: str  # the reason for its kind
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
        """Its table as it will be written: what was given, with the drafted lines over it."""
        paths = {key: self.all_paths(key) for key in self.paths}
        return self.given | {key: line.value for key, line in self.lines.items()} | paths

    def all_paths(self, key: str) -> list[str]:
        """Return the given and the drafted paths of "reads" or "writes"."""
        return [*self.given_paths(key), *(line.value for line in self.paths.get(key, ()))]

    def given_paths(self, key: str) -> list[str]:
        """Return the paths of "reads" or "writes" that the existing config has."""
        paths = self.given.get(key, [])
        return [paths] if isinstance(paths, str) else list(paths)


@dataclass
class Draft:
    """The drafted policies of all tools, and how far each write reaches into each read."""

    tools: dict[str, ToolDraft]
    reaches: list[WriteReach]

    @cached_property
    def warnings(self) -> dict[str, list[str]]:
        """Warnings by tool, for each write that is taken to leave its own subject's read alone."""
        found: dict[str, list[str]] = {}
        for reach in self.reaches:
            written = "writes" in self.tools[reach.write].given  # by a person
            if (reach.extent, reach.kinship) == ("none", "same subject") and not written:
                paths = self.tools[reach.read].all_paths("reads")
                path = toml_value(parent(paths[0]) if paths else "")
                found.setdefault(reach.write, []).append(
                    f"taken not to change {reach.read}, despite their names: {reach.calm:,} "
                    f"repeats held. If tests undid its changes, add {path} to its `writes`."
                )
        return found


def parent(template: str) -> str:
    """Return a path up to its first placeholder: "orders" for `orders/{id}/items`."""
    public = PUBLIC if template.startswith(PUBLIC) else ""
    parts = template.removeprefix(public).split("/")
    return public + "/".join(takewhile(lambda part: not re.search("[{*]", part), parts))
