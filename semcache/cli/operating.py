"""What the commands for operators share: options that name a store, and acting on it."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from semcache.errors import ConfigError, SemcacheError, StoreError
from semcache.support.words import printable

if TYPE_CHECKING:
    from semcache.driver import Driver, Flow
    from semcache.stores.base import Store

T = TypeVar("T")

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Take the store from this config.")
]
StoreUrl = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="A SQLite or Redis URL.")
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", metavar="NAME", help="The cache's namespace. Default: the config's."
    ),
]
TenantName = Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's entries.")]
UserName = Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's entries.")]
ToolName = Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's entries.")]
ResourcePath = Annotated[
    str | None, typer.Option(metavar="PATH", help="Only what depends on this, such as orders/7.")
]

_LEAST_TIMEOUT = 5.0  # seconds; longer than in service, since no request waits on a command


class TargetStore:
    """The store that a command acts on. Flags override what the config file says."""

    def __init__(self, config: Path | None, url: str | None, namespace: str | None) -> None:
        from semcache.declaring.config import load_config
        from semcache.options import Options

        settings: dict[str, Any] = {}
        self.tools: list[str] = []
        if config is not None:
            loaded = load_config(config)
            self.tools = list(loaded.tools)
            settings, url = dict(loaded.options), loaded.store if url is None else url
        elif url is None:
            raise ConfigError("name the cache with --config FILE or --store URL")
        if url is None or url == "memory://":
            raise ConfigError(
                "a cache in memory can be reached only from its own process; give --store URL"
            )
        if namespace is not None:
            settings["namespace"] = checked("--namespace", namespace, may_be_empty=True)
        settings["store_timeout"] = max(settings.get("store_timeout", 0), _LEAST_TIMEOUT)
        self.options, self.url = Options(**settings), url

    @property
    def file(self) -> Path | None:
        """The file of a SQLite store, or None for any other store."""
        from semcache.stores.sqlite.file import is_sqlite, path_of

        return path_of(self.url) if is_sqlite(self.url) else None

    def run(self, failure: str, action: "Callable[[Store, Driver], Flow[T]]") -> T:
        """Open the store, run an action on it and close it. `failure` begins any error's message.

        Unlike a cache, it queues nothing for later: if it returns, the store has acknowledged.
        """
        from semcache.driver import SYNC, run
        from semcache.stores.recovery import describe

        store = self._open()
        try:
            return run(action(store, SYNC))
        except BrokenPipeError:
            raise  # of our own output, as under `| head`
        except Exception as error:
            cause = error if isinstance(error, SemcacheError) else describe(error)
            raise StoreError(f"{failure}: {cause}") from None
        finally:
            store.close()

    def _open(self) -> "Store":
        from semcache.stores.opening import open_store

        if path := self.file:
            try:
                size = path.stat().st_size
            except OSError as error:
                raise StoreError(f"there is no cache at {path}: {error.strerror}") from None
            if not size:
                raise StoreError(f"there is no cache at {path}: the file is empty")
        store = open_store(self.url, self.options, time.time)
        return getattr(store, "inner", store)  # unwrapped, so that a failure is raised


def checked(what: str, text: str, may_be_empty: bool = False) -> str:
    """Return an option's text, refusing one that is empty or not valid Unicode."""
    try:
        text.encode()
    except UnicodeError:
        raise ConfigError(f"{what} is not valid text") from None
    if not (may_be_empty or text.strip()):  # as from a shell variable that wasn't set
        raise ConfigError(f"{what} is empty")
    return text


def given(**filters: str | None) -> dict[str, str]:
    """Return the filters that were given, each checked."""
    return {key: checked(f"--{key}", value) for key, value in filters.items() if value is not None}


def report(as_json: bool, data: dict[str, Any], *lines: str) -> None:
    """Print a command's outcome: `data` as JSON, or else the `lines`."""
    if as_json:
        print(json.dumps(data))
    else:
        say(*lines)


def say(*lines: str) -> None:
    """Print lines with their control characters escaped, since a model may have chosen a name."""
    print("\n".join(map(printable, lines)))
