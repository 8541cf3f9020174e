"""What several commands share: the `--json` flag, checks of their files, and the console."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semcache.errors import ConfigError, InputError

if TYPE_CHECKING:
    from rich.console import Console

    from semcache.semantic.settings import Semantic

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before a long run, an output that can't be written or would replace another file.

    It must not replace an input or another output. A folder stands for the traces in it.
    """
    from semcache.evaluation.traces.files import files

    taken = {path.resolve() for path in files(filter(None, inputs))}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"that would overwrite {path}; give another name")
        if not path.parent.is_dir():
            raise InputError(f"can't write {path}: there is no folder {path.parent}")
        taken.add(path.resolve())


def semantic_tools(path: Path) -> "dict[str, Semantic]":
    """Return the semantic settings of a config's tools. Raises `ConfigError` if it has none."""
    from semcache.declaring.config import load_config

    tools = load_config(path).tools
    if semantic := {name: policy.semantic for name, policy in tools.items() if policy.semantic}:
        return semantic
    raise ConfigError(f'{path} has no semantic tool; give one semantic = {{ fields = ["query"] }}')


def listing(names: list[str]) -> str:
    """Offer names as a choice in a message: "'a' or 'b'"."""
    return " or ".join(map(repr, names[:12])) + (" or others" if names[12:] else "")


def plain_console() -> "Console":
    """Return a console that prints users' text as it is, and is wide when piped to a file."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    return console
