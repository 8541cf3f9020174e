"""Writes a draft as TOML. Whatever a name holds, it stays inside its string or its comment."""

import tomllib
from typing import Any

import tomlkit
from tomlkit.items import Array, InlineTable

from semcache.errors import ConfigError
from semcache.evaluation.suggest.draft import AUDIT, Draft, DraftLine
from semcache.support.toml_text import toml_key, toml_value
from semcache.support.words import counted, printable

_HEADER = """\
# Suggested by `semcache suggest` from {calls}. A "repeat" is a read with the
# arguments of an earlier one. A tool that is not listed always runs, and invalidates everything.
"""
_NO_USER = """\
# The trace names no user. Name each caller with cache.session(), or in a one-user program here:
# tenant = "local"
# user = "local"
"""
_AUDIT_WHY = "runs the tool for this share of hits, and warns of a stale one"
_KINDS = {"read": "Read", "write": "Write", "both": "Read or write", "uncached": "Not cached"}
_ORDER = ["read_if", "ttl", "scope", "ignore", "refresh_if", "reads", "files", "writes"]


def to_toml(draft: Draft, existing: str | None, has_users: bool) -> str:
    """Return the text of the config: a new one, or the `existing` one with the draft's changes.

    The text is parsed again, to make sure that it says just what the draft does.
    """
    if existing is None:
        calls = counted(sum(tool.calls for tool in draft.tools.values()), "recorded call")
        top = _HEADER.format(calls=calls) + ("" if has_users else _NO_USER)
        top, present = f"{top}\naudit = {AUDIT}  # {_AUDIT_WHY}\n", set[str]()
    else:
        top, present = _edited(draft, existing)
    new = sorted(draft.tools.keys() - present, key=lambda n: (draft.tools[n].kind == "write", n))
    text = "\n".join([top, *(_table(name, draft) for name in new)])
    try:
        written = tomllib.loads(text).get("tools", {})
    except tomllib.TOMLDecodeError:
        written = None
    if written != {name: tool.settings for name, tool in draft.tools.items()}:
        raise ConfigError("can't add to this config; give each tool its own [tools.NAME] table")
    return text


def _table(name: str, draft: Draft) -> str:
    """Return the table of a tool that the config doesn't have yet."""
    tool = draft.tools[name]
    about = f"{_KINDS[tool.kind]}, {counted(tool.calls, 'call')}: {tool.why}"
    rows = [f"[tools.{toml_key(name)}]  {_comment(about)}"]
    for key in _ORDER:
        if key in tool.lines:
            rows.append(_row(key, tool.lines[key]))
        elif len(paths := tool.paths.get(key, [])) == 1:
            rows.append(_row(key, DraftLine([paths[0].value], paths[0].why)))
        elif paths:
            items = (f"    {toml_value(path.value)},  {_comment(path.why)}" for path in paths)
            rows += [f"{key} = [", *items, "]"]
    if tool.kind != "read" and "writes" not in tool.settings:
        rows.append("# With no `writes` it invalidates everything: no read was shown to be safe.")
    rows += [_comment(f"Check: {text}") for text in draft.warnings.get(name, ())]
    rows += [f"# {_row(key, line)}" for key, line in tool.offers.items()]
    return "\n".join(rows) + "\n"


def _edited(draft: Draft, existing: str) -> tuple[str, set[str]]:
    """Edit an existing config, keeping its order and comments. Also return the tools it has."""
    document: Any = tomlkit.parse(existing if existing.endswith("\n") else f"{existing}\n")
    if "audit" not in document:
        document["audit"] = _item(DraftLine(AUDIT, _AUDIT_WHY))
    tables = document.get("tools", {})
    for name in list(tables):
        table, tool = tables[name], draft.tools[name]
        inline = isinstance(table, InlineTable)  # which has no room for a comment
        for key in table.keys() - tool.given.keys():
            del table[key]
        for key, line in tool.lines.items():
            table[key] = _item(line, inline)
        for key, paths in tool.paths.items():
            why = "; ".join(f"{path.value}: {path.why}" for path in paths)
            if isinstance(array := table.get(key), Array):
                array.extend(tomlkit.value(toml_value(path.value)) for path in paths)
                if not inline:
                    _explain(array, why)
            else:
                table[key] = _item(DraftLine(tool.settings[key], why), inline)
    return tomlkit.dumps(document), set(tables)


def _item(line: DraftLine, inline: bool = False) -> Any:
    """Return a value for TOML Kit, with its evidence as a comment unless it is `inline`."""
    item = tomlkit.value(toml_value(line.value))
    if not inline:
        _explain(item, line.why)
    return item


def _explain(item: Any, why: str) -> None:
    """Add a comment to a TOML Kit item, after any that it has."""
    item.trivia.comment_ws = item.trivia.comment_ws or "  "
    item.trivia.comment = f"{item.trivia.comment}  {_comment(why)}".lstrip()


def _row(key: str, line: DraftLine) -> str:
    return f"{key} = {toml_value(line.value)}  {_comment(line.why)}"


def _comment(text: str) -> str:
    return f"# {printable(text)}"
