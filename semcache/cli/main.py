"""The entry point. It registers the commands, and turns our errors into messages."""

import io
import logging
import sys

import typer

from semcache.cli.calibrate import calibrate
from semcache.cli.check import check
from semcache.cli.compare import compare
from semcache.cli.demo import demo
from semcache.cli.explain import explain
from semcache.cli.init import init
from semcache.cli.invalidate import invalidate
from semcache.cli.listing import list_entries
from semcache.cli.models import models
from semcache.cli.proxy import proxy
from semcache.cli.purge import purge
from semcache.cli.replay import replay
from semcache.cli.stats import stats
from semcache.cli.suggest import suggest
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
_EVALUATING = demo, compare, suggest, replay, check, calibrate, explain, models
for command in (*_EVALUATING, stats, invalidate, purge):
    app.command()(command)
for name, command in {"list": list_entries, "disable": disable, "enable": enable}.items():
    app.command(name)(command)
for wrapper in (proxy, init):  # flags after the server's name are the server's
    app.command(context_settings={"allow_interspersed_args": False})(wrapper)


class _Printable(logging.Formatter):
    """Formats log lines with their control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        return _printable(super().format(record))


def _printable(text: str) -> str:
    """Escape control characters but keep line breaks. A message may quote any name."""
    return "\n".join(map(printable, text.split("\n")))


def main() -> None:
    """Run the command line. Bad input prints one message, and exits with 2."""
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
