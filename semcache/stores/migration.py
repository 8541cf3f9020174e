"""The migration of entries that an earlier release stored, applied as each one is decoded.

`cache.invalidate("pages/a/b")` reaches a read of `pages/{url}` with the value `a/b` only through
a token of the side tree `V` (see `freshness/resources.py`). An entry without `COMPLETE_STAMPS`
may lack that token in three cases:

- Release 0.1 stored it, which had no side trees.
- It was built on other entries, and may have inherited the stamps of one from 0.1.
- It depends on a path given as text, whose slash was written as `%2F`.

A plan that release 0.1 stored is unsafe too. It doesn't name its steps, so it would still be
served after one of them had been disabled.

An unsafe entry is given a stamp that is never current. So it misses and is replaced, and until
then a purge by resource still finds it.
"""

import re

import msgspec

from semcache.stores import names
from semcache.stores.base import Entry, Stamps
from semcache.stores.names import SIDE_TREES, TEXTS_TREE, VALUES_TREE

NEVER_CURRENT = "never"  # no token has this value
_PLAN = "(plan)"  # the tool of the entries of `cache.plan`

_ANY_SLASH = re.compile("/|%2F")
_HASHED_SEGMENT = re.compile("[0-9a-f]{64}")


def migrated(entry: Entry, is_of_first_release: bool) -> Entry:
    """Return an old entry as it is, or with a stamp that is never current if it is unsafe."""
    if not (is_of_first_release or entry.steps or _depends_on_text(entry.stamps)):
        return entry
    lacks_steps = is_of_first_release and entry.owner.tool == _PLAN
    # Every path given as text deletes the root token of the side tree, so every purge matches it.
    missing = {
        names.token(names.space_of(token), "b", VALUES_TREE): NEVER_CURRENT
        for token in entry.stamps
        if lacks_steps or _may_lack_side_token(token, entry.stamps)
    }
    return msgspec.structs.replace(entry, stamps=entry.stamps | missing) if missing else entry


def added_token(entry: Entry) -> str | None:
    """Return a token for which `migrated` has made this entry invalid, if there is one."""
    return next((token for token, value in entry.stamps.items() if value == NEVER_CURRENT), None)


def _depends_on_text(stamps: Stamps) -> bool:
    return any(token.endswith(f":n:{TEXTS_TREE}") for token in stamps)


def _may_lack_side_token(token: str, stamps: Stamps) -> bool:
    if ":b:" not in token:  # each resource of the entry has one such token
        return False
    path = names.rest_of(token)
    if path.partition("/")[0] in SIDE_TREES:
        return False
    if _HASHED_SEGMENT.search(path):  # nothing shows whether the value had a slash
        return True
    if "%2F" not in path:
        return False
    side_path = "/".join([VALUES_TREE, *filter(None, _ANY_SLASH.split(path))])
    return names.token(names.space_of(token), "b", side_path) not in stamps
