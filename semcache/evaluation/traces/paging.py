"""Notices that an export is one page of several from an API, and that others are missing."""

from collections.abc import Iterator
from typing import Any

from semcache.evaluation.traces.records import first, table

_NEXT = ("has_more", "hasMore", "next_cursor", "nextCursor", "nextPageToken", "next_page_token")
_LISTS = ("data", "runs", "traces", "spans", "observations", "items")


class PageTracker:
    """Keeps track of the pages that were read, to warn of those that weren't."""

    def __init__(self) -> None:
        self._numbered: dict[int, tuple[str, set[int]]] = {}  # by the total: a file, and the pages
        self._continued: list[str] = []  # the files of pages that say that another follows
        self._has_last = False

    def note(self, file: str, item: Any) -> None:
        """Take note of a value, if it is a page."""
        if not isinstance(item, dict) or not any(isinstance(item.get(k), list) for k in _LISTS):
            return
        meta = table(item.get("meta"))
        page, total = meta.get("page"), first(meta, "totalPages", "total_pages")
        if type(page) is int and type(total) is int:  # Langfuse
            self._numbered.setdefault(total, (file, set()))[1].add(page)
        elif has_next(item):
            self._continued.append(file)
        elif item.keys() & {*_NEXT, "cursors", "meta"}:
            self._has_last = True

    def warnings(self) -> Iterator[str]:
        advice = "calls are missing, and a missing write makes hits look stale; give every page"
        for total, (file, pages) in self._numbered.items():
            if (missing := total - len(pages)) > 0:
                yield f"{file} is one page of {total:,}, with {missing:,} not given: {advice}"
        if self._continued and not self._has_last:
            yield f"{self._continued[-1]} is one page of several, and more follow: {advice}"


def has_next(page: dict[str, Any]) -> bool:
    """Return True if more pages follow, as OpenAI, Phoenix, Langfuse or LangSmith says it."""
    marks = [table(page.get("meta")).get("cursor"), table(page.get("cursors")).get("next")]
    return any([*marks, *map(page.get, _NEXT)])
