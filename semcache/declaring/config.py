"""Reading and checking a TOML config file."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from semcache.declaring.tools import Tool
from semcache.errors import ConfigError
from semcache.options import Options
from semcache.policy import Policy
from semcache.support.validation import suggestion

_TOP_LEVEL = ["store", "tools", "proxy", *Options.model_fields]


@dataclass(frozen=True)
class Config:
    """A checked config file: the store's URL, the cache's options, and each tool's policy."""

    store: str | None = field(repr=False)  # URLs may hold passwords
    options: dict[str, Any] = field(repr=False)
    tools: dict[str, Policy]
    proxy: Any = field(default_factory=dict, repr=False)  # `semcache proxy` checks this table


def load_config(path: str | os.PathLike[str]) -> Config:
    """Read a config file. Raises `ConfigError`, naming the file and the line, tool or key."""
    path = Path(path)
    try:
        return _parse(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except OSError as error:
        raise ConfigError(f"can't read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _parse(document: dict[str, Any], folder: Path) -> Config:
    """Check a parsed file. Relative paths of recordings and judges start from `folder`."""
    for key in document.keys() - set(_TOP_LEVEL):
        if key in Policy.model_fields or _looks_like_a_tool(document[key]):
            raise ConfigError(f"{key!r} is out of place; a tool's settings go under [tools.NAME]")
        raise ConfigError(f"unknown key {key!r}{suggestion(key, _TOP_LEVEL)}")
    store, tables = document.pop("store", None), document.pop("tools", {})
    if not isinstance(store, str | None):
        raise ConfigError('store must be a URL in quotes, such as "sqlite:///cache.db"')
    if not isinstance(tables, dict):
        raise ConfigError("tools must be one table for each tool: [tools.NAME]")
    proxy = document.pop("proxy", {})
    options = Options(**document)
    if options.record:  # a proxy's working directory is anybody's guess
        document["record"] = str(folder / os.path.expanduser(options.record))
    tools = {name: _policy(name, table, folder) for name, table in tables.items()}
    for name, policy in tools.items():
        Tool(name, policy.kind, policy, options)  # so that its errors name the file too
    return Config(store=store, options=document, tools=tools, proxy=proxy)


def _looks_like_a_tool(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & Policy.model_fields.keys())


def _policy(name: str, table: Any, folder: Path) -> Policy:
    """Make the policy for one `[tools.NAME]` table."""
    if not isinstance(table, dict):
        raise ConfigError(f"tool {name!r} must be a table: [tools.{name}]")
    for key in table.keys() - Policy.model_fields.keys():
        if _looks_like_a_tool(table[key]):
            raise ConfigError(f'a name with a dot needs quotes: [tools."{name}.{key}"]')
    semantic = table.get("semantic")
    if isinstance(semantic, dict) and isinstance(semantic.get("judge"), str):
        semantic["judge"] = str(folder / semantic["judge"])
    return Policy.of(name, table)
