"""Tell an error that a tool returned as a value from data, even from data about errors."""

import re
from typing import Any

from semcache.values.results.reading import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    WRAPPERS,
    Fields,
    http_statuses,
    label,
    opened,
)

# The ways to say that a request got no reply, through a time-out or a lost connection. A result
# that opens with one is an error, and a write whose error has one anywhere may still commit.
NO_REPLY = (
    "(?:gateway |request |read |connection )?timed?[ _-]?out|deadline exceeded|bad gateway|超时"
    "|connection ?(?:was )?(?:reset|aborted|closed|lost)(?: by \\w+)?|lost connection"
    "|broken ?pipe|econnreset|socket hang up"
)
# What servers and operating systems say when a request fails.
_FAILURES = (
    "bad request|unauthori[sz]ed|forbidden|not found|too many requests|internal (?:server )?error"
    "|(?:service|server) (?:is )?(?:temporarily |currently )?(?:unavailable|overloaded)"
    f"|(?:permission|access) denied|connection refused(?: by \\w+)?|{NO_REPLY}"
    "|(?:api )?(?:rate[ -]?limit|quota)(?:ed| exceeded| reached)(?: for)?|invalid (?:api key|token)"
    "(?: provided)?|no such file or directory|(?:connection|network|server|unknown|database) error"
    "|upstream connect error[^.]*|not (?:authenticated|authori[sz]ed)|method not allowed"
    "|authentication (?:required|credentials were not provided)|(?:invalid|bad) credentials"
    "|(?:access )?token (?:has |is )?expired"
)
# What a tool may fail to do. "Unable to connect" is an error, while "Unable to sleep" is a title.
_TOOL_VERBS = (
    "connect|reach|fetch|get|retrieve|find|load|read|open|access|download|parse|process|complete"
    "|resolve|execute|run|query|search|authenticate"
)
# Each of these is matched at the start of a text, after any bracket, tag or symbol.
_OPENINGS = (
    # "Error: ...", "[ERROR] ...", "Error 429", "Error code: 500"
    r"(?:error|err|exception|fatal|failed|failure)(?:\s*(?:[:!.,\]>(\n]|- |$)| (?:code\W+)?-?\d)",
    # "Error fetching ...", "Error in search", but not "Error handling in Go"
    r"(?:error|exception) (?:while|when|during|in|from|on|with|at|occurred|raised|encountered)\b",
    r"error (?!(?:handling|reporting|logging|tracking|monitoring|correcting|checking)\b)\w+ing\b",
    r"error \w+ing (?:(?!in |is |for |and |with )\S+ ){0,3}\S+:",
    r"failed (?:to|with)\b",
    r"(?:sorry\W+(?:i |we )?(?:was |were )?)?"
    rf"(?:unable to|could ?n.t|could not|can ?not|can.t) (?:{_TOOL_VERBS})\b",
    r"(?:sorry\W+|oops\W+)?(?:an? (?:\w+ )?(?:error|exception) (?:has )?occurred"
    r"|(?:there was|(?:i |we )?encountered) an? (?:\w+ )?error|something went wrong)",
    # An exception as Python, Java or JavaScript prints it
    r"traceback \(most recent|errno -?\d",
    r"(?-i:[\w.]*[a-zA-Z](?:Error|Exception|Timeout))(?:[:()]|$)",
    # "Search failed: ...", "API error: ...", "The request timed out", but no "Standard error: 0.3"
    r"(?:\S+ ){1,4}(?:error|exception)(?: \(?\d+\)?)?:(?! *(?:[-+±]?\d+[.%]|\d+\s*$|none\b))",
    r"(?:[^\s\d]\S* ){1,3}failed(?::(?! *\d+\s*$)| with (?:status|code|error|exit)|\W*$)",
    r"(?:\S+ ){0,6}timed out(?: after| while| waiting|\s*[:.,!(]|$)",
    # "HTTP 503", "429 Client Error", "Rate limit exceeded."
    r"(?:http(?:/[\d.]+)?(?: error| status)?|status(?: code)?):? [45]\d\d\b",
    rf"[45]\d\d\W+(?:client error|server error|{_FAILURES})",
    rf"(?:{_FAILURES})(?:\s*[:.,;!(<\n]|(?<= for) | after \d|\s*$)",
    r"[^\n]{0,150}\bplease (?:try again|retry) (?:later|in \d)[^\n]{0,20}$",
    r"[^\s，。]{0,10}(?:错误|失败|异常|超时|出错)(?:[:：]|[，,]请|[。！]?$)",
)
_ERROR_TEXT = re.compile(
    rf"(?:<.{{0,200}}?<title>|<\?xml[^>]*>)?\W{{0,8}}(?:tool_use_)?(?:{'|'.join(_OPENINGS)})",
    re.IGNORECASE | re.DOTALL,
)
# "Error 404 means that ..." explains an error. A report of one has a colon before any such verb.
_EXPLANATION = re.compile(
    r"[^:.\n]{0,80}? (?:means|occurs|happens|indicates|refers to|is (?:an?|the|raised|thrown)) "
)

# The names of the fields in which an object reports how its call went.
_SUCCESS_FLAGS = frozenset({"ok", "success", "successful", "succeeded", "is_success"})
_ERROR_FIELDS = frozenset(
    {"error", "is_error", "err", "exception", "traceback"}
    | {"error_message", "error_messages", "error_msg", "error_code", "error_type"}
)
_EXIT_CODES = frozenset(
    {"exit_code", "returncode", "return_code", "errcode", "errno", "error_code"}
)
_HTTP_ERRORS = frozenset(range(400, 600))
# What an error field holds when all went well.
_NO_ERROR = {"", "0", "none", "null", "false", "ok", "success", "no error"}
_ERROR_STATUSES = {"error", "err", "timeout", "timed_out", "rate_limited", "over_query_limit"}
# A payment or a build can have these for good, so they count only where there is no such record.
_FAILED_STATUSES = {"fail", "failed", "failure", "unavailable", "unauthorized", "not_found"}


def is_error(result: Any) -> bool:
    """Return True if a result reports that its call failed, as "Error: no such order" does."""
    return _is_error(opened(result), MAX_DEPTH)


def _is_error(result: Any, depth: int) -> bool:
    if isinstance(result, BaseException):
        return True
    if isinstance(result, str):
        start = result[:MAX_CHARACTERS].strip()
        return bool(_ERROR_TEXT.match(start)) and not _EXPLANATION.match(start)
    if isinstance(result, Fields) and _has_error_field(result):
        return True
    return depth > 0 and any(_is_error(inner, depth - 1) for inner in _wrapped(result))


def _wrapped(result: Any) -> list[Any]:
    """Return the values that a result merely wraps, such as the text of {"output": "..."}.

    A list's rows and a record's fields are data, and so are not among them.
    """
    if isinstance(result, Fields):
        if result.is_envelope:
            return list(map(opened, result.among(WRAPPERS)))
        inner = result.get("result")  # as beside the id of a request
        return [opened(inner)] if isinstance(inner, dict) and _is_envelope(opened(inner)) else []
    is_pair = isinstance(result, tuple) and len(result) == 2  # such as (content, artifact)
    if is_pair or (isinstance(result, list | tuple) and len(result) == 1):
        items = map(opened, result)
        return [
            item for item in items if isinstance(item, str | BaseException) or _is_envelope(item)
        ]
    return []


def _is_envelope(item: Any) -> bool:
    return isinstance(item, Fields) and item.is_envelope


def _has_error_field(fields: Fields) -> bool:
    """Return True for an object such as {"ok": false}, {"error": "..."} or {"status": 503}."""
    if any(map(_is_no, fields.among(_SUCCESS_FLAGS))):
        return True
    if any(map(_is_filled, fields.among(_ERROR_FIELDS))):
        return True
    if any(map(_is_nonzero, fields.among(_EXIT_CODES))) or http_statuses(fields) & _HTTP_ERRORS:
        return True
    status = label(fields.get("status", fields.get("state")))
    if status in _ERROR_STATUSES or status.endswith("_error"):
        return True
    # Beside other data, "errors" is a list or a count that was asked for.
    return fields.is_envelope and (
        status in _FAILED_STATUSES
        or label(fields.get("type")) == "error"
        or _is_filled(fields.get("errors"))
        or _is_nonzero(fields.get("error"))
    )


def _is_filled(value: Any) -> bool:
    """Return True if an error field holds an error. A number there is a count or a measurement."""
    if isinstance(value, str):
        return value[:20].strip().lower() not in _NO_ERROR
    if isinstance(value, list | tuple):
        return len(value) > 0
    return value is True or isinstance(value, BaseException) or _has_fields(opened(value))


def _has_fields(value: Any) -> bool:
    return isinstance(value, Fields) and len(value) > 0


def _is_no(flag: Any) -> bool:
    return flag is False or label(flag) == "false"


def _is_nonzero(value: Any) -> bool:
    return type(value) is int and value != 0
