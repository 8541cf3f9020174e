"""The entry point: registers the commands, and turns our errors into messages."""

import logging
import sys

import typer

from semcache.errors import SemcacheError

app = typer.Typer(
    help="A cache for the tool calls of LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    logging.basicConfig(format="semcache: %(message)s")
    try:
        app()
    except SemcacheError as error:
        print(f"semcache: {error}", file=sys.stderr)
        sys.exit(2)
