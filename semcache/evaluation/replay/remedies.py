"""Drafts the lines of a config file that would have prevented stale hits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from semcache.declaring.config import Config
from semcache.evaluation.traces.fields import RESULT
from semcache.freshness.resources import FIELD, PUBLIC
from semcache.policy import Policy
from semcache.support.toml_text import toml_key, toml_value


class SameValue(NamedTuple):
    """A placeholder of a write and one of a read that had the same value."""

    write: str
    read: str


@dataclass
class Setting:
    """One key to set in a tool's table of the config file."""

    tool: str
    key: str
    value: Any

    @property
    def table(self) -> str:
        return f"[tools.{toml_key(self.tool)}]"

    @property
    def line(self) -> str:
        return f"{self.key} = {toml_value(self.value)}"


def is_public(policy: Policy) -> bool:
    """Return True if a read's data is public, so that any tenant's write may change it."""
    return policy.scope == "public" or any(path.startswith(PUBLIC) for path in policy.reads or ())


def placeholders(policy: Policy) -> set[str]:
    """Return the placeholders in a tool's `reads`: "id" for `orders/{id}`."""
    return {name for path in policy.reads or () for name, _ in FIELD.findall(path)}


def for_write(config: Config, read: str, write: str, same_values: set[SameValue]) -> list[Setting]:
    """Return settings by which the write names the narrowest path that covers the read."""
    reader, writer = config.tools[read], config.tools.get(write, Policy())
    # The write's arguments are known before it runs, so they come before its result.
    ranked = sorted(
        same_values, key=lambda pair: (RESULT not in pair.write, pair.write == pair.read, pair)
    )
    names = {pair.read: pair.write for pair in ranked}
    own = re.sub(r"[^\w.-]", "_", read)
    settings, paths = [], reader.reads
    if not paths:
        paths = (PUBLIC + own if reader.scope == "public" else own,)
        if reader.reads is not None or reader.scope == "public":  # else it reads everything
            settings.append(Setting(read, "reads", list(paths)))
    path = max((_as_written(path, names) for path in paths), key=_narrowness)
    present = [""] if writer.writes is None else list(writer.writes)
    if path in present:
        return settings
    return [Setting(write, "writes", [*present, path]), *settings]


def _as_written(path: str, names: dict[str, str]) -> str:
    """Spell a read's path in the write's placeholders, up to the first that the write lacks."""
    prefix = PUBLIC if path.startswith(PUBLIC) else ""
    parts = []
    for part in path.removeprefix(prefix).split("/"):
        if any(name not in names for name, _ in FIELD.findall(part)):
            break
        parts.append(FIELD.sub(lambda found: f"{{{names[found[1]]}{found[2] or ''}}}", part))
    return prefix + "/".join(parts)


def _narrowness(path: str) -> tuple[int, bool]:
    return path.count("{"), bool(path.removeprefix(PUBLIC))


def for_lifetime(config: Config, read: str, youngest: float) -> list[Setting]:
    """Return a `ttl` of half the age of the youngest stale hit, if that is a second or more."""
    if youngest < 2 or config.tools[read].adaptive:
        return []
    return [Setting(read, "ttl", int(youngest / 2))]


def combine(settings: Iterable[Setting]) -> None:
    """Make every `writes` setting of a tool list all the paths that any of them adds.

    A tool has one `writes` line, so a reader who copies any one of them gets them all.
    """
    paths: dict[str, list[str]] = {}
    for setting in settings:
        if setting.key == "writes":
            known = paths.setdefault(setting.tool, [])
            known += [path for path in setting.value if path not in known]
            setting.value = known
