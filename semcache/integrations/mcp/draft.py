"""Writing a first config file for a server, for `semcache init`.

The server's hints become comments, since they can't be trusted as policies.
"""

import json
import textwrap
from typing import Any

import tomlkit

from semcache.integrations.mcp.listing import Listing
from semcache.integrations.mcp.messages import Json, as_object
from semcache.integrations.mcp.server_cache import LOCAL
from semcache.support.toml_text import toml_key

# Arguments that often hold prose, for which semantic matching is suggested.
_FREE_TEXT = ("query", "question", "q", "search_query", "topic")

_HEADER = """\
# Drafted by `semcache init`. Nothing is cached until you give a tool a lifetime.
# A tool with no settings always runs, and invalidates every entry in case it changed something.
# The hints are the server's own words: a clock is "read-only" too, so check each one.
# To have the settings worked out from real use instead, run `semcache proxy --record calls.jsonl`
# for a while, and then `semcache suggest calls.jsonl --output semcache.toml`.

# Without a store, entries last as long as the proxy. Clients start it in any folder, so give
# an absolute path.
# store = "sqlite:////absolute/path/cache.db"
"""


def draft(listing: Listing) -> str:
    """Return the text of a config file with a commented table for each tool."""
    top = {"namespace": _printable(listing.server or "mcp"), "tenant": LOCAL, "user": LOCAL}
    return "\n".join([_HEADER + tomlkit.dumps(top), *map(_table, listing.tools)])


def _table(tool: Json) -> str:
    """Return one tool's table, whose comments say what it is and suggest settings."""
    hints = as_object(tool.get("annotations"))
    arguments = as_object(as_object(tool.get("inputSchema")).get("properties"))
    about = textwrap.shorten(_printable(tool.get("description") or "")[:2000], 280)
    notes = textwrap.wrap(about, 96)
    notes += textwrap.wrap(f"Arguments: {', '.join(map(_printable, arguments)) or 'none'}", 96)
    if hints.get("readOnlyHint") is True:
        notes += ["Hint: read-only. Choose one of the next two lines.", *_read_lines(arguments)]
    elif hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True:
        notes += [
            "Hint: it changes things, so never give it a lifetime. To invalidate less than all:",
            'writes = ["what/it/changes"]',
        ]
    else:
        notes += [
            "No hint. If it only reads, give it a lifetime such as `ttl = 60`; if it also must",
            "always run, `writes = []`.",
        ]
    name = tool["name"].encode(errors="replace").decode()  # TOML can't hold half of a pair
    return "".join([f"[tools.{toml_key(name)}]\n", *(f"# {note}\n" for note in notes)])


def _read_lines(arguments: Json) -> list[str]:
    """Return the settings to suggest for a tool that claims to be read-only."""
    lines = [
        "ttl = 60      # cache it for this many seconds",
        "writes = []   # or always run it, and invalidate nothing",
    ]
    fields = [name for name in _FREE_TEXT if as_object(arguments.get(name)).get("type") == "string"]
    if fields:
        lines += [
            "With a lifetime, if this is prose and no query language, try rewordings in shadow:",
            f"semantic = {{ fields = {json.dumps(fields)}, shadow = true }}",
        ]
    return lines


def _printable(text: Any) -> str:
    """Blank control characters, so that a server's text can't end a comment or steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))
