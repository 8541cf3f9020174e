"""The entry point: registers the commands, and turns our errors into messages."""

import io
import logging
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from semcache.cli.listing import list_entries
from semcache.cli.switching import disable, enable
from semcache.errors import SemcacheError
from semcache.support.words import printable

app = typer.Typer(
    help="A cache for the tool calls of LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Each is the function of its name, in the module of its name.
COMMANDS = "demo suggest replay check calibrate explain models stats invalidate purge proxy init"
for name in COMMANDS.split():
    if find_spec(f"semcache.cli.{name}"):
        wraps = name in ("proxy", "init")  # flags after the server's name are the server's
        command = getattr(import_module(f"semcache.cli.{name}"), name)
        app.command(context_settings={"allow_interspersed_args": not wraps})(command)
app.command("list")(list_entries)
app.command("disable")(disable)
app.command("enable")(enable)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable(super().format(record))


def _printable(text: str) -> str:
    """A message may quote a file's or a tool's name."""
    return "\n".join(map(printable, text.split("\n")))


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("semcache: %(message)s"))
    logging.basicConfig(handlers=[handler])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the users' characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except SemcacheError as error:
        print(_printable(f"semcache: {error}"), file=sys.stderr)
        sys.exit(2)
