"""Telling what a name after FROM stands for: a table, a CTE, a system view or a file.

Each function takes one of sqlglot's `Table` nodes.
"""

import re
from typing import Any

from semcache.declaring.sql import words

# Schemas and name prefixes in which servers show themselves.
_SYSTEM_SCHEMA = re.compile(
    r"\w*information_schema|\w+_usage|performance_schema|pg_catalog|mysql|sys|system|dbc|\w+_internal"
)
_SYSTEM_NAME = re.compile(
    r"pg_|sqlite_|pragma_|g?v_?\$|dba_|s[tv][lv]_|svcs_|__|sys(processes|lock)"
)
_SCHEMA_VIEW = re.compile(r"(pg_|sqlite_(temp_)?)?(?P<subject>\w+)")
_PLAIN_NAME = re.compile(r"[\w -]+")
_FILE_TYPES = ("csv", "gz", "json", "jsonl", "ndjson", "parquet", "tsv", "xlsx")


def is_live(table: Any) -> bool:
    """Return True if its rows can change with no write, as a server's statistics or a file do."""
    if table.this.key == "var":  # a stage
        return True
    parts = _parts(table)
    if re.search(r"[/\\:@]", table.name) or (len(parts) > 1 and parts[-1] in _FILE_TYPES):
        return True
    if not _is_system(parts) or parts[-1].startswith("pragma_"):
        return False
    view = _SCHEMA_VIEW.fullmatch(parts[-1])
    return not (view and view["subject"] in words.SCHEMA_VIEWS)


def names(table: Any) -> tuple[str, ...] | None:
    """Return a table's bare name in lower case, () for a CTE, or None if it may be any table."""
    name = table.name.lower()
    if table.this.key != "identifier" or _is_system(_parts(table)):
        return None
    # A wildcard, a partition or a path may overlap a table that is spelled another way.
    if not _PLAIN_NAME.fullmatch(name) or (name in words.MODIFIERS and not table.this.quoted):
        return None
    return () if _is_cte(table) else (name,)


def _parts(table: Any) -> list[str]:
    """Split a qualified name at every dot, since BigQuery keeps dots inside one quoted name."""
    return ".".join(part.name for part in table.parts).lower().split(".")


def _is_system(parts: list[str]) -> bool:
    return bool(_SYSTEM_NAME.match(parts[-1]) or any(map(_SYSTEM_SCHEMA.fullmatch, parts[:-1])))


def _is_cte(table: Any) -> bool:
    """Return True if a CTE of this name is in scope. In its own body, it may be a table."""
    if table.db or table.parent.key not in ("from", "join"):
        return False
    node = table
    while (parent := node.parent) is not None:
        if parent.key == "with":
            visible = parent.expressions[: node.index + bool(parent.args.get("recursive"))]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        for cte in visible:
            name = cte.args["alias"].this
            if (name.name, name.quoted) == (table.name, table.this.quoted):
                return True
        node = parent
    return False
