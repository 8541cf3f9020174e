"""The demo's single calls: a short script in which each call shows one hit or miss."""

import contextlib
import inspect
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from semcache.cache import Cache
from semcache.events import Event
from semcache.semantic.settings import Semantic

_DATA = """
CREATE TABLE orders (tenant, id, status);
INSERT INTO orders VALUES ('acme', '1001', 'processing'), ('globex', '1001', 'delivered');
CREATE VIRTUAL TABLE articles USING fts5(tenant UNINDEXED, body, tokenize = porter);
INSERT INTO articles VALUES
    ('acme', 'Reset your password from Settings, under Security.'),
    ('acme', 'The return policy for orders placed in 2024 is 30 days.'),
    ('acme', 'The return policy for orders placed in 2025 is 60 days.'),
    ('globex', 'Ask your administrator to reset a password.');
"""

# The tenant, the tool, its argument, and what the call shows.
_SCRIPT = [
    ("acme", "get_order", "1001", "first call"),
    ("acme", "get_order", "1001", "exact hit"),
    ("acme", "search_help", "How do I reset my password?", "first call"),
    ("acme", "search_help", "how can I reset my password, please", "reworded hit"),
    ("acme", "search_help", "What is the return policy for orders placed in 2024?", "first call"),
    ("acme", "search_help", "What is the return policy for orders placed in 2025?", "look-alike"),
    ("globex", "search_help", "How do I reset my password?", "second tenant"),
    ("acme", "cancel_order", "1001", "write"),
    ("acme", "get_order", "1001", "read after write"),
    ("acme", "get_order", "1001", "exact hit"),
]


@dataclass
class ShownCall:
    """One call of the script, and what the cache did with it."""

    shows: str
    tenant: str
    tool: str
    argument: str
    result: str
    event: Event
    right: bool  # the database gives the same answer now


def _tools(cache: Cache, database: sqlite3.Connection) -> dict[str, Callable[[str], Any]]:
    def query(sql: str, value: str) -> Any:
        row = database.execute(sql, (cache.current_session.tenant, value)).fetchone()
        return row and row[0]

    @cache.read(ttl=30, reads=["orders/{order_id}"], cost=0.001)
    def get_order(order_id: str) -> Any:
        return query("SELECT status FROM orders WHERE tenant = ? AND id = ?", order_id)

    @cache.read(ttl=1800, scope="tenant", reads=["help"], cost=0.005, semantic=Semantic("question"))
    def search_help(question: str) -> Any:
        words = " OR ".join(f'"{word}"' for word in question.split())
        return query(
            "SELECT body FROM articles WHERE tenant = ? AND body MATCH ? ORDER BY rank", words
        )

    @cache.write(writes=["orders/{order_id}"])
    def cancel_order(order_id: str) -> Any:
        query("UPDATE orders SET status = 'cancelled' WHERE tenant = ? AND id = ?", order_id)
        return "done"

    return {tool.__name__: tool for tool in (get_order, search_help, cancel_order)}


def play(cache: Cache) -> Iterator[ShownCall]:
    """Make the script's calls, and check each hit against the database."""
    events: list[Event] = []
    cache.on_event(events.append)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_DATA)
        tools = _tools(cache, database)
        for tenant, name, argument, shows in _SCRIPT:
            with cache.session(tenant=tenant, user="customer"):
                result = tools[name](argument)
                event = events[-1]
                right = event.outcome != "hit" or result == inspect.unwrap(tools[name])(argument)
            yield ShownCall(
                shows=shows,
                tenant=tenant,
                tool=name,
                argument=argument,
                result=result,
                event=event,
                right=right,
            )
