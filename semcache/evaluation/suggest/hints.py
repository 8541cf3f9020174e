"""Looks for smaller signs in a tool's calls: trace ids, refresh flags, prose, files and the web."""

import os
import re
from itertools import islice
from statistics import median
from typing import Any

from semcache.declaring.refresh_if import USUAL_FLAGS
from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage
from semcache.evaluation.blame.windows import positions, windows_of

# Words in the name of an argument that only labels a call, as `request_id` does.
_TRACING = {"trace", "span", "correlation", "request", "req", "call", "invocation", "run"}
_TRACING_ALONE = {"traceparent", "tracestate", "nonce", "traceid", "requestid", "spanid"}
_CODE = re.compile(r"[{}=<>*|\\]|^\S*/|://")
_AGREEING = 0.8

# Words in the name or the value of an argument that asks for fresh data.
_REFRESHING = {"refresh", "reload", "refetch", "fresh", "force", "nocache", "uncached"}
_AGAINST = {"no", "skip", "bypass", "ignore", "disable", "without", "clear", "invalidate", "bust"}
_CACHE_MODES = {"no-cache", "no-store", "reload", "refresh", "bypass", "off", "none"}

# Words that speak for files on this machine, and in `_ELSEWHERE`, against.
_FILE_WORDS = {"file", "filepath", "filename", "dir", "directory", "folder"}
_FILE_TOOLS = {"read", "cat", "ls", "glob", "grep", "stat"}  # as a whole name
_ELSEWHERE = {"repo", "repository", "owner", "bucket", "host", "url", "drive", "dropbox", "remote"}
_ELSEWHERE |= {"github", "gitlab", "ssh", "sftp", "ftp", "sandbox", "container", "pod", "blob"}
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:[\\/]")
_LOOKED_FOR = 50  # paths of one argument

_WEB_WORDS = {"web", "internet", "google", "bing", "brave", "tavily", "wikipedia"}
_URL = re.compile(r"https?://", re.IGNORECASE)
# A host name with a dot, which is no address and no name for a machine nearby.
_PUBLIC_URL = re.compile(
    r"https?://(?:[\w-]+\.)+(?!(?:local|localhost|internal|lan|test)\b)[a-z]{2,}(?:[/?#]|$)",
    re.IGNORECASE,
)


def trace_ids(usage: ToolUsage) -> dict[str, int]:
    """Return the arguments that only label a call, with the repeats gained by ignoring them."""
    found = [name for name in usage.arguments if _labels_the_call(usage, name)]
    if not found:
        return {}
    whole, without = (windows_of(usage, left_out, positions(())) for left_out in ((), found))
    gained = int(without.calm.sum() - whole.calm.sum())
    added = len(without.calm) - len(whole.calm)
    return dict.fromkeys(found, gained) if gained >= max(3, _AGREEING * added) else {}


def _labels_the_call(usage: ToolUsage, argument: str) -> bool:
    """Return True if an argument is named like a trace id, and is not what the tool looks up."""
    found = names.words(argument)
    named = len(found) >= 2 and found[-1] in ("id", "uuid") and found[-2] in _TRACING
    if not named and not _TRACING_ALONE & set(found[-1:]):
        return False
    # In `get_run(run_id)` it is the very thing that is asked for.
    asked_for = set(names.nouns(found)) & set(map(names.singular, names.words(usage.tool)))
    only_argument = len(usage.arguments) == 1 and not {"trace", "span", "correlation"} & set(found)
    return not asked_for and not only_argument


def refresh_flags(usage: ToolUsage) -> dict[str, Any]:
    """Return a `refresh_if` for the flags that the cache doesn't know by itself."""
    found = {}
    for call in usage.calls:
        for name, value in call.record.args.items():
            inner = value.items() if isinstance(value, dict) else ()
            for path, item in [(name, value), *((f"{name}.{key}", item) for key, item in inner)]:
                known = path in USUAL_FLAGS and isinstance(item, bool)
                if not known and (asking := _asks_for_fresh_data(path, item)) is not None:
                    found[path] = asking
    return found


def _asks_for_fresh_data(path: str, value: Any) -> bool | int | str | None:
    """Return the value by which this argument would ask for fresh data, or else None.

    That is True for `force_refresh`, False for `use_cache` and 0 for `max_age`.
    """
    found = set(names.words(path.rpartition(".")[2]))
    is_cache = bool(found & {"cache", "cached", "caching"})
    if isinstance(value, bool) and (is_cache or found & _REFRESHING):
        return bool(found & (_REFRESHING | _AGAINST))
    if type(value) is int and value == 0 and (is_cache or found == {"max", "age"}):
        return 0
    return value if is_cache and isinstance(value, str) and value.lower() in _CACHE_MODES else None


def prose_fields(usage: ToolUsage, least_words: int = 3) -> list[str]:
    """Return the arguments that hold wording which varies, and no query language."""
    found = []
    for name, values in usage.arguments.items():
        texts = {value for value in values if isinstance(value, str)}
        if len(texts) >= 5 and median(map(_length, texts)) >= least_words:
            prose = sum(not _CODE.search(t) and any(map(str.isalpha, t)) for t in texts)
            if prose >= _AGREEING * len(texts):
                found.append(name)
    return found


def _length(text: str) -> float:
    """Count a text's words. Chinese and Japanese have about two characters to a word."""
    return len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) / 2


def file_arguments(usage: ToolUsage) -> tuple[list[str], bool]:
    """Return the arguments that may name files, and whether those seem to be local."""
    own = names.words(usage.tool)[len(names.words(names.service(usage.tool))) :]
    about_files = bool(_FILE_WORDS & set(map(names.singular, own))) or "".join(own) in _FILE_TOOLS
    around = {word for name in (usage.tool, *usage.arguments) for word in names.words(name)}
    local, possible = [], []
    for name, values in usage.arguments.items():
        last = set(map(names.singular, names.words(name)[-1:]))
        paths = _texts(values) if names.is_path(name) or last & _FILE_WORDS else set()
        if not paths or any("://" in path for path in paths):
            continue
        absolute = all(map(_ABSOLUTE.match, paths))
        # A folder may be one of a mailbox, and a path one of an API.
        named = about_files or (absolute and bool(_FILE_WORDS & {*last, *names.words(name)}))
        if not around & _ELSEWHERE and (named or _some_exist(paths)):
            local.append(name)
        elif absolute:
            possible.append(name)
    return local or possible, bool(local)


def _texts(values: list[Any]) -> set[str]:
    """Return the values, with lists flattened, if all of them are text."""
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    items = [item for item in items if item is not None]
    return set(items) if all(isinstance(item, str) for item in items) else set()


def _some_exist(paths: set[str]) -> bool:
    """Return True if one of the first few paths exists on this machine."""
    named = (path for path in sorted(paths) if path.strip("./\\~") and not path.startswith("\\"))
    return any(os.path.exists(path) for path in islice(named, _LOOKED_FOR))


def reads_the_web(usage: ToolUsage) -> bool:
    """Return True if a tool fetches or searches public pages, which no local write changes."""
    values = (value for values in usage.arguments.values() for value in values)
    urls = {value for value in values if isinstance(value, str) and _URL.match(value)}
    if urls:
        return all(map(_PUBLIC_URL.match, urls))
    return bool(_WEB_WORDS & set(names.words(usage.tool)))
