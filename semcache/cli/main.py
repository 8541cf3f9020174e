"""The entry point: registers the commands, and turns our errors into messages."""

import io
import logging
import sys

import typer

from semcache.cli.calibrate import calibrate
from semcache.cli.demo import demo
from semcache.cli.init import init
from semcache.cli.invalidate import invalidate
from semcache.cli.models import models
from semcache.cli.proxy import proxy
from semcache.cli.purge import purge
from semcache.cli.replay import replay
from semcache.cli.stats import stats
from semcache.errors import SemcacheError

app = typer.Typer(
    help="A cache for the tool calls of LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, replay, calibrate, models, stats, invalidate, purge):
    app.command()(command)
for wrapper in (proxy, init):  # flags after the server's name are the server's
    app.command(context_settings={"allow_interspersed_args": False})(wrapper)


def main() -> None:
    logging.basicConfig(format="semcache: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the users' characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except SemcacheError as error:
        print(f"semcache: {error}", file=sys.stderr)
        sys.exit(2)
