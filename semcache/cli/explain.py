"""`semcache explain`: says why two texts would hit or miss."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semcache.cli.shared import AsJson, listing, semantic_tools
from semcache.errors import ConfigError, InputError
from semcache.support.words import printable

if TYPE_CHECKING:
    from semcache.semantic.settings import Semantic


def explain(
    text: Annotated[str, typer.Argument(help="What was asked first.")],
    other: Annotated[str, typer.Argument(help="What is asked now.")],
    config: Annotated[Path | None, typer.Option(help="Take the tool's settings from here.")] = None,
    tool: Annotated[str | None, typer.Option(help="A semantic tool of the config.")] = None,
    search: Annotated[bool, typer.Option("--search", help="Try search mode.")] = False,
    result: Annotated[
        Path | None, typer.Option(help="For search mode: a file with the first text's result.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether two texts would share a result, why, and which setting would change that."""
    from semcache.evaluation.explain import explain as put_through
    from semcache.evaluation.replay.variants import changed

    settings = _settings(config, tool)
    if search and not settings.search:
        settings = changed(settings, {"search": True})
    if result and not settings.search:
        raise ConfigError("only search mode looks at a result; add --search")
    found = put_through(text, other, settings, result and _read(result))
    if as_json:
        typer.echo(json.dumps({"format": 1, **asdict(found)}))
        return
    lines = [f"{'Hit' if found.hit else 'Miss'} ({found.reason})", ""]
    lines += (f"  {s.name:<12}{s.outcome:<11}{s.detail}".rstrip() for s in found.stages)
    if found.embedded:
        lines += ["", "Embedded as {!r:.200} and {!r:.200}.".format(*found.embedded)]
    typer.echo("\n".join(map(printable, lines + found.advice)))


def _read(path: Path) -> str:
    """Read a result, as JSON or as formatted text. Search mode finds the items in either."""
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _settings(config: Path | None, tool: str | None) -> "Semantic":
    """Return the chosen tool's semantic settings, or the defaults if none is chosen."""
    from semcache.semantic.settings import Semantic

    if config is None and tool is None:
        return Semantic("text")
    config = config or Path("semcache.toml")
    tools = semantic_tools(config)
    if tool is None and len(tools) == 1:
        [tool] = tools
    if tool is None or tool not in tools:
        problem = "several semantic tools" if tool is None else f"no semantic tool named {tool!r}"
        raise ConfigError(f"{config} has {problem}; give --tool with {listing(list(tools))}")
    return tools[tool]
