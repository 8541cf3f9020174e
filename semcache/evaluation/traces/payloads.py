"""Takes a tool's own arguments and result out of what each instrumentation wraps them in.

The wrappers hold ids that differ with each call. Left in, they would hide every repeat, or make
every hit look stale.
"""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

from semcache.evaluation.traces.messages import role_of, text_of, unwrapped
from semcache.evaluation.traces.records import parsed

_MAX_LITERAL = 100_000  # characters: Python's parser needs far more memory than its text
# A LangChain `ToolMessage`, as Python prints it.
_PRINTED_MESSAGE = re.compile(
    r"""content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+") .*tool_call_id="""
)
# Keys that suggest a wrapper. Text with none of them is not worth parsing.
_WRAPPED = re.compile(r'"(tool_call_id|kwargs|response|isError|is_error|text)\\*"')
_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}


def arguments(given: Any, names: Sequence[str]) -> dict[str, Any]:
    """Return a call's arguments by name. `names` are the tool's parameters, if known."""
    match value := _structured(given):
        case {"input_str": text}:  # OpenLLMetry
            return arguments(value.get("inputs") or text, names)
        case {"type": "tool_call", "args": dict(named)}:
            return named
        case {"kwargs": dict(named)} if value.keys() <= _CALL_KEYS:
            return _positional(value.get("args") or [], names) | named
        case {"input": str(text)} if len(value) == 1 and isinstance(_structured(text), dict):
            return arguments(text, names)  # LangChain's tracer
        case dict():
            return value
        case "":
            return {}
    return {names[0] if len(names) == 1 else "input": value}


def _positional(values: Any, names: Sequence[str]) -> dict[str, Any]:
    match values:
        case list() if len(values) <= len(names):
            return dict(zip(names, values, strict=False))
        case [dict(named)]:
            return named
    return {"*": values}


def _structured(given: Any) -> Any:
    """Parse a text that holds JSON, or a dict as Python prints it."""
    value = parsed(given)
    return _literal(value) if isinstance(value, str) and value.startswith("{") else value


def _literal(text: str) -> Any:
    """Parse what Python printed, if that is plain data. Otherwise return the text."""
    failures = ValueError, SyntaxError, TypeError, MemoryError, RecursionError
    with contextlib.suppress(*failures), warnings.catch_warnings(action="ignore"):
        if len(text) <= _MAX_LITERAL:
            return json.loads(json.dumps(ast.literal_eval(text)))
    return text


def result(given: Any) -> tuple[Any, bool]:
    """Return the tool's result, and whether its wrapper says that the call failed."""
    if isinstance(given, str):
        if printed := _PRINTED_MESSAGE.match(given):
            return _literal(printed[1]), "status='error'" in given[printed.end(1) :]
        if not _WRAPPED.search(given):
            return given, False
    match value := parsed(given):
        case {"output": output, "kwargs": dict()}:  # OpenLLMetry
            return result(output)
        case {"id": _, "name": _, "response": response}:  # Google's ADK
            return result(response)
        case {"isError": True} | {"is_error": True}:
            return given, True
        case dict() if role_of(message := unwrapped(value)) == "tool" and "tool_call_id" in message:
            return text_of(message.get("content")), message.get("status") == "error"
        case [{"text": str()}] if isinstance(text := text_of(value), str):
            return text, False
    return given, False
