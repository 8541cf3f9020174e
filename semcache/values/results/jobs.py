"""Tell a job that is still running from a record, such as an order, that is pending.

{"job_id": 7, "status": "pending"} will soon change by itself, so it must not be stored.
{"order_id": 7, "status": "pending"} is an answer.
"""

import re
from typing import Any

from semcache.values.results.reading import (
    MAX_DEPTH,
    WRAPPERS,
    Fields,
    http_statuses,
    label,
    opened,
    words,
)

# Only work has these statuses.
_RUNNING = {"running", "queued", "enqueued", "in_queue", "executing", "not_ready", "retrying"}
# Work usually has these, but so may a ticket or an order.
_UNDER_WAY = {"in_progress", "inprogress", "processing", "working", "started", "starting"}
_UNDER_WAY |= {"building", "deploying", "provisioning", "creating", "initializing", "generating"}
_UNDER_WAY |= {"uploading", "indexing", "validating", "finalizing", "cancelling", "scraping"}
# Records usually have these, but so may work.
_WAITING = {"pending", "waiting", "submitted", "accepted", "scheduled", "created", "not_started"}

# Words in the names of a tool and of its result's fields, which say what has the status.
_JOBS = {"job", "run", "build", "batch", "operation", "operations", "execution", "pipeline"}
_JOBS |= {"workflow", "deployment", "deploy", "export", "import", "render", "crawl", "prediction"}
_JOBS |= {"transcription", "poll", "progress", "percent", "retry"}
_RECORDS = {"order", "ticket", "issue", "title", "assignee", "assigned", "customer", "shipment"}

_STATUS_FIELDS = ("status", "state", "phase")
_DONE_FLAGS = frozenset(
    {"done", "is_done", "finished", "complete", "completed", "job_complete", "ready"}
)
_NAMING_FIELDS = frozenset({"id", "name", "object", "kind", "type"})  # as in {"id": "job_7"}

_MAX_SENTENCE = 200  # characters; a longer text is a document
_ANY_STATUS = "|".join(sorted(_RUNNING | _UNDER_WAY | _WAITING)).replace("_", "[ _-]")
_STATUS_IN_TEXT = re.compile(
    rf"(?:^\W*|\b(?:is|still|currently|been|job(?: \S+)?) |(?:status|state)[:=] ?['\"]?)"
    rf"(?P<status>{_ANY_STATUS})"
    r"(?: yet)?(?:\s*(?:[-.,;:!('\"…\n]|$)| \d+ ?%)",
    re.IGNORECASE,
)


def is_unfinished(result: Any, tool: str = "") -> bool:
    """Return True if a result says that the work it reports on has not ended yet."""
    return _is_unfinished(opened(result), set(words(tool)), MAX_DEPTH)


def _is_unfinished(result: Any, subject: set[str], depth: int) -> bool:
    """Search one part of a result for the status of unfinished work.

    `subject` holds the words that say what has the status: those of the tool's name, and of the
    fields on the way to this part.
    """
    if isinstance(result, str):
        found = _STATUS_IN_TEXT.search(result) if len(result) <= _MAX_SENTENCE else None
        if not found:
            return False
        return _is_of_work(label(found["status"]), subject.union(words(result[: found.start(1)])))
    inner = []
    if isinstance(result, Fields):
        subject = subject | _subject_of(result)
        if _has_unfinished_status(result, subject):
            return True
        inner = [value for name, value in result.items() if _may_hold_status(name, result)]
    elif isinstance(result, list | tuple) and len(result) == 1:  # such as MCP content
        inner = list(result)
    return depth > 0 and any(_is_unfinished(opened(value), subject, depth - 1) for value in inner)


def _subject_of(fields: Fields) -> set[str]:
    """Return the words in an object's field names, and in the values that name the object."""
    return set("_".join([*fields, *map(label, fields.among(_NAMING_FIELDS))]).split("_"))


def _has_unfinished_status(fields: Fields, subject: set[str]) -> bool:
    if 202 in http_statuses(fields):  # Accepted
        return True
    not_done = any(flag is False for flag in fields.among(_DONE_FLAGS))
    if not_done and (fields.is_envelope or _is_of_work("pending", subject)):
        return True
    statuses = (value for name, value in fields.items() if name.endswith(_STATUS_FIELDS))
    return any(_is_of_work(label(status), subject) for status in statuses)


def _may_hold_status(name: str, fields: Fields) -> bool:
    """Return True if a field is worth searching, as in {"job": {...}} or {"status": {...}}."""
    if name in WRAPPERS:
        return fields.is_envelope or (name in ("data", "message") and "title" not in fields)
    is_job = name.rpartition("_")[2] in _JOBS and not isinstance(fields[name], str)
    return is_job or name in (*_STATUS_FIELDS, "task")


def _is_of_work(status: str, subject: set[str]) -> bool:
    """Return True if this status, said of this subject, means unfinished work."""
    is_record = bool(subject & _RECORDS)
    is_job = bool(subject & _JOBS) or ("task" in subject and not is_record)
    if status in _UNDER_WAY:
        return is_job or not is_record
    return status in _RUNNING or (status in _WAITING and is_job)
