"""What the cache needs of a LangChain tool: its real arguments, its code, and stand-ins for it."""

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

_schemas: dict[int, str] = {}  # digests by id, as tools can't be hashed


class UnkeyedRunnableConfig:
    """Stands for a tool's config, so that it is cached only if its policy ignores that."""


def stand_in(tool: BaseTool, flow: Callable[..., Flow[Any]]) -> BaseTool:
    """A tool that answers with `flow(io, call, ...)`, once all other middleware has agreed."""
    return tool.model_copy(
        update={
            "invoke": lambda *args, **more: run(flow(SYNC, *args, **more)),
            "ainvoke": partial(flow, ASYNC),
        }
    )


class Invocation:
    """One call of a tool, validated once, so that a default that varies is keyed as it is used."""

    def __init__(self, tool: BaseTool, call: Any) -> None:
        self._tool, self._call = tool, call
        self.errors: list[BaseException] = []  # including those that become a message
        self.arguments: dict[str, Any] = dict(call["args"])
        self.takes_id = False
        self._parsed: Any = None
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
        self.errors.append(error)
        how = self._tool.handle_tool_error
        if callable(how):
            return how(error)
        return how if isinstance(how, str) else next(iter(error.args), "Tool execution error")


async def show(io: Driver, tool: BaseTool, reply: Any, *given: Any, **more: Any) -> Any:
    """Take a reply that needed no run past the callbacks, which feed streams and traces."""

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
    """Its functions, or for a class of its own the tool itself, with its settings."""
    if type(tool) in (StructuredTool, Tool) and isinstance(tool, StructuredTool | Tool):
        return tuple(function for function in (tool.func, tool.coroutine) if function)
    return (tool,)


def schema_digest(tool: BaseTool) -> str:
    """Of its schema and the form of its replies, as they were at its first call."""
    if id(tool) not in _schemas:
        _schemas[id(tool)] = json_digest([_schema(tool), tool.response_format], default=str)[:12]
        weakref.finalize(tool, _schemas.pop, id(tool), None)
    return _schemas[id(tool)]


def defaults_of(tool: BaseTool) -> dict[str, Any]:
    """Those that the schema states. In JSON Schema, a property may be just `true`."""
    properties = _schema(tool).get("properties") or {}
    specs = {name: spec for name, spec in properties.items() if isinstance(spec, dict)}
    return {name: spec["default"] for name, spec in specs.items() if "default" in spec}


def _schema(tool: BaseTool) -> dict[str, Any]:
    schema = tool.tool_call_schema
    if isinstance(schema, dict):  # from a server, whose description is all we know of its body
        return schema
    return {key: part for key, part in model_json_schema(schema).items() if key != "description"}


def _means(sent: Any, value: Any) -> bool:
    """Whether validation only built an object from what was sent, so that this can stand for it."""
    if sent is value:
        return True
    with contextlib.suppress(Exception):
        return json.dumps(to_jsonable_python(value), sort_keys=True) == json.dumps(
            float(sent) if (type(sent), type(value)) == (int, float) else sent, sort_keys=True
        )
    return False


_ENTRIES = ("invoke", "ainvoke", "run", "arun")


def _is_langchains(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("langchain_core.")


def _is_standard(tool: BaseTool) -> bool:
    """Whether a call goes straight to validation, with nothing that could change it first."""
    return all(_is_langchains(getattr(tool, name)) for name in _ENTRIES)


def _config_parameters(tool: BaseTool) -> list[str]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    hints = get_type_hints(function) if inspect.isroutine(function) else {}
    return [name for name, hint in hints.items() if RunnableConfig in (hint, *get_args(hint))]
