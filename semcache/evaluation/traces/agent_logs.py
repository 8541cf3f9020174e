"""Reads the session files of Claude Code and Codex, whose lines wrap their providers' messages."""

import re
from typing import Any, NamedTuple

from semcache.evaluation.traces.records import context_of, moment, table

_CLAUDE_KEYS = {"sessionId", "session_id", "uuid", "leafUuid", "messageId"}
# Codex puts these above a tool's output, and they differ with each call.
_CODEX_HEADER = re.compile(
    r"(?:Chunk ID: \w+\n)?((?:Exit code: -?\d+\n)?)Wall time: [\d.]+ seconds\n"
)


class Logged(NamedTuple):
    """The message in one line of a session file."""

    message: dict[str, Any]
    context: dict[str, Any]  # who called, and when


class AgentLogs:
    """Recognises the lines of session files, and remembers which session each file is."""

    def __init__(self) -> None:
        self._sessions: dict[str, str | None] = {}  # of each file that is such a log

    def entry(self, file: str, line: Any) -> Logged | None:
        """Return the message in a line of a session file, or None for any other line."""
        match line:
            case {"type": "user" | "assistant", "message": {"role": _} as message}:
                self._sessions.setdefault(file, None)
                return Logged(message, _context(line))
            case {"type": "session_meta", "payload": dict(meta)}:
                # A fork goes on with its parent's lines, and so with a second of these.
                self._sessions.setdefault(file, str(meta.get("id") or file))
                return Logged({}, _context(line))
            case {"type": "response_item", "payload": dict(item)}:
                session = self._sessions.setdefault(file, file)
                return Logged(_without_timings(item), _context(line) | {"session": session})
        return None

    def is_bookkeeping(self, file: str, line: Any) -> bool:
        """Return True for a line such as a title or a token count. Each release adds more kinds."""
        if not isinstance(line, dict) or not isinstance(line.get("type"), str):
            return False
        is_codex = line.keys() >= {"timestamp", "payload"}
        return file in self._sessions or is_codex or bool(_CLAUDE_KEYS & line.keys())


def _context(line: dict[str, Any]) -> dict[str, Any]:
    return context_of(line) | {"time": moment(line.get("timestamp"))}


def _without_timings(item: dict[str, Any]) -> dict[str, Any]:
    """Strip from a Codex tool's output what differs with each call, such as its duration."""
    output = item.get("output")
    if not isinstance(output, str):
        return item
    if header := _CODEX_HEADER.match(output):
        output = (header[1] + output[header.end() :]).removeprefix("Output:\n")
    elif "duration_seconds" in table(table(output).get("metadata")):
        fields = table(output)
        output = {"output": fields.get("output"), "exit_code": fields["metadata"].get("exit_code")}
    return {**item, "output": output}
