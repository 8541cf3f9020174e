"""Working with a LangChain tool's internals: its validated arguments, code and schema."""

import contextlib
import inspect
import json
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, get_args, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.utils.pydantic import model_json_schema
from pydantic_core import to_jsonable_python

from semcache.adapters import ASYNC, SYNC, Driver, Flow, json_digest, run

_schemas: dict[int, str] = {}  # each tool's `schema_digest`, by id as tools can't be hashed


class UnkeyedRunnableConfig:
    """A placeholder for a tool's `RunnableConfig` argument.

    It can't be keyed, so the tool is not cached unless its policy ignores that argument.
    """


def stand_in(tool: BaseTool, flow: Callable[..., Flow[Any]]) -> BaseTool:
    """Return a copy of a tool whose `invoke` and `ainvoke` run `flow(io, call, ...)` instead."""
    return tool.model_copy(
        update={
            "invoke": lambda *args, **more: run(flow(SYNC, *args, **more)),
            "ainvoke": partial(flow, ASYNC),
        }
    )


class Invocation:
    """One call of a tool, with its arguments as the tool's body will get them.

    They are validated only once, so that a default which varies, such as today's date, has the same
    value in the key as in the tool.
    """

    def __init__(self, tool: BaseTool, call: Any) -> None:
        self._tool, self._call = tool, call
        self.errors: list[BaseException] = []  # including those that become a message
        self.arguments: dict[str, Any] = dict(call["args"])
        self.takes_id = False  # whether the call's id is injected into an argument
        self._parsed: Any = None  # the positional and keyword arguments, or the validation error
        try:
            self._parsed = tool._to_args_and_kwargs(dict(call["args"]), call["id"])
        except Exception as error:
            self._parsed = error
        else:
            self.arguments = self._received(*self._parsed)

    @property
    def is_valid(self) -> bool:
        return not isinstance(self._parsed, Exception)

    def _received(self, by_place: tuple[Any, ...], by_name: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments to key, given the validated ones."""
        sent = self._call["args"]
        if by_place or not _is_standard(self._tool):
            by_name = sent | by_name
        arguments = defaults_of(self._tool) if isinstance(self._tool.args_schema, dict) else {}
        for name, value in by_name.items():
            if name in sent:
                arguments[name] = sent[name] if _means(sent[name], value) else value
            elif isinstance(value, str) and value == self._call["id"]:
                self.takes_id = True
            else:
                arguments[name] = value
        return arguments | dict.fromkeys(_config_parameters(self._tool), UnkeyedRunnableConfig())

    async def run(self, io: Driver, *rest: Any, **more: Any) -> Any:
        """Run the tool with the arguments that were validated, and note any error."""
        tool = self._tool
        if _is_standard(tool):
            # The body stays bound to the real tool, which may keep state.
            parts: dict[str, Any] = {"_run": tool._run, "_arun": tool._arun}
            parts["_to_args_and_kwargs"] = self._validated
            if tool.handle_tool_error:
                parts["handle_tool_error"] = self._handled
            tool = tool.model_copy(update=parts)
        invoke = tool.ainvoke if io.is_async else tool.invoke
        try:
            return await io.call(partial(invoke, self._call, *rest, **more))
        except BaseException as error:
            self.errors.append(error)
            raise

    def _validated(self, *_: Any) -> Any:
        if not self.is_valid:
            raise self._parsed
        return self._parsed[0], dict(self._parsed[1])

    def _handled(self, error: ToolException) -> Any:
        """Note an error, and then turn it into text as the tool's `handle_tool_error` would."""
        self.errors.append(error)
        how = self._tool.handle_tool_error
        if callable(how):
            return how(error)
        return how if isinstance(how, str) else next(iter(error.args), "Tool execution error")


async def show(io: Driver, tool: BaseTool, reply: Any, *given: Any, **more: Any) -> Any:
    """Pass a cached reply through the tool's callbacks, so that streams and traces see it."""

    async def answer() -> Any:
        return reply

    parts = {"_run": lambda: reply, "_arun": answer, "_to_args_and_kwargs": lambda *_: ((), {})}
    copy = tool.model_copy(update={**parts, "response_format": "content"})
    # A subclass's own methods have already had their say in the reply.
    vars(copy).update(run=partial(BaseTool.run, copy), arun=partial(BaseTool.arun, copy))
    invoke = BaseTool.ainvoke if io.is_async else BaseTool.invoke
    await io.call(partial(invoke, copy, *given, **more))
    return reply


def source_of(tool: BaseTool) -> tuple[Any, ...]:
    """Return what to fingerprint: a plain tool's functions, or a subclass's instance."""
    if type(tool) in (StructuredTool, Tool) and isinstance(tool, StructuredTool | Tool):
        return tuple(function for function in (tool.func, tool.coroutine) if function)
    return (tool,)


def schema_digest(tool: BaseTool) -> str:
    """Return a hash of a tool's schema and reply format, as they were at its first call."""
    if id(tool) not in _schemas:
        _schemas[id(tool)] = json_digest([_schema(tool), tool.response_format], default=str)[:12]
        weakref.finalize(tool, _schemas.pop, id(tool), None)
    return _schemas[id(tool)]


def defaults_of(tool: BaseTool) -> dict[str, Any]:
    """Return the defaults in a tool's schema. In JSON Schema, a property may be just `true`."""
    properties = _schema(tool).get("properties") or {}
    specs = {name: spec for name, spec in properties.items() if isinstance(spec, dict)}
    return {name: spec["default"] for name, spec in specs.items() if "default" in spec}


def _schema(tool: BaseTool) -> dict[str, Any]:
    schema = tool.tool_call_schema
    if isinstance(schema, dict):  # from a server, whose description is all we know of its body
        return schema
    return {key: part for key, part in model_json_schema(schema).items() if key != "description"}


def _means(sent: Any, value: Any) -> bool:
    """Return True if validation only built an object from `sent`, which can then be keyed."""
    if sent is value:
        return True
    with contextlib.suppress(Exception):
        if type(sent) is int and type(value) is float:
            sent = float(sent)
        validated = json.dumps(to_jsonable_python(value), sort_keys=True)
        return validated == json.dumps(sent, sort_keys=True)
    return False


_ENTRIES = ("invoke", "ainvoke", "run", "arun")  # the methods that a call passes before validation


def _is_langchains(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("langchain_core.")


def _is_standard(tool: BaseTool) -> bool:
    """Return True if no subclass overrides a method that could change a call's arguments."""
    return all(_is_langchains(getattr(tool, name)) for name in _ENTRIES)


def _config_parameters(tool: BaseTool) -> list[str]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    hints = get_type_hints(function) if inspect.isroutine(function) else {}
    return [name for name, hint in hints.items() if RunnableConfig in (hint, *get_args(hint))]
