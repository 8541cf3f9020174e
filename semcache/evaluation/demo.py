"""A small support agent's calls, on a real SQLite database and the real model."""

import contextlib
import inspect
import random
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from semcache.cache import Cache
from semcache.declaring.config import Config
from semcache.evaluation.replay import player
from semcache.evaluation.suggest import suggest
from semcache.evaluation.traces.reading import read_trace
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


_SHOP = """
CREATE TABLE orders (order_id, customer_id, sku, status);
CREATE TABLE customers (customer_id, credit);
CREATE TABLE products (sku, price);
"""
_CONVERSATIONS = 150  # in a day


@dataclass
class Learned:
    """A policy suggested from one day's calls, and what it does on the next day's."""

    recorded: int
    config: str
    reads: int
    hits: int
    stale: int
    memo_hits: int  # of a cache that knows no writes
    memo_stale: int


@dataclass
class Step:
    shows: str
    tenant: str
    tool: str
    argument: str
    result: str
    event: Event
    right: bool  # the database gives the same answer now


def learn() -> Learned:
    with tempfile.TemporaryDirectory() as folder:
        monday, tuesday = Path(folder, "monday.jsonl"), Path(folder, "tuesday.jsonl")
        recorded = _record_a_day(monday, seed=1)
        _record_a_day(tuesday, seed=2)
        found, later = suggest(monday), read_trace(tuesday)
    ours = player.play(later, found.config).total
    memo = player.play(later, as_a_memo(found.config)).total
    return Learned(recorded, found.toml, ours.reads, ours.hits, ours.wrong, memo.hits, memo.wrong)


def as_a_memo(config: Config) -> Config:
    """The same reads and lifetimes, in a cache that no write invalidates."""
    reads = {name: policy for name, policy in config.tools.items() if policy.kind == "read"}
    blind = {name: policy.model_copy(update={"reads": ()}) for name, policy in reads.items()}
    return replace(config, tools=config.tools | blind)


def _record_a_day(trace: Path, seed: int) -> int:
    """An agent whose tools have no policy. Returns the number of calls."""
    chance, calls = random.Random(seed), 0
    cache = Cache(record=str(trace), tenant="acme", user="agent", clock=lambda: 5.0 * calls)
    with cache, contextlib.closing(sqlite3.connect(":memory:")) as database:
        tools = _shop(database)

        def call(name: str, **arguments: str) -> Any:
            nonlocal calls
            calls += 1
            return cache.call(name, arguments, lambda: tools[name](**arguments))

        for _ in range(_CONVERSATIONS):
            order = call("get_order", order_id=f"O{chance.randrange(40)}")
            call("get_customer", customer_id=order["customer_id"])
            call("get_product", sku=order["sku"])
            if order["status"] == "open" and chance.random() < 0.2:
                call("cancel_order", order_id=order["order_id"])
    return calls


def _shop(database: sqlite3.Connection) -> dict[str, Callable[..., Any]]:
    database.row_factory = sqlite3.Row
    database.executescript(_SHOP)
    orders = [(f"O{n}", f"C{n % 12}", f"P{n % 7}") for n in range(40)]
    database.executemany("INSERT INTO orders VALUES (?, ?, ?, 'open')", orders)
    database.execute("INSERT INTO customers SELECT DISTINCT customer_id, 0 FROM orders")
    database.execute("INSERT INTO products SELECT DISTINCT sku, 20 FROM orders")

    def row(table: str, **where: str) -> dict[str, Any]:
        ((column, value),) = where.items()
        sql = f"SELECT * FROM {table} WHERE {column} = ?"
        return dict(database.execute(sql, [value]).fetchone())

    def cancel_order(order_id: str) -> dict[str, Any]:
        database.execute("UPDATE orders SET status = 'cancelled' WHERE order_id = ?", [order_id])
        order = row("orders", order_id=order_id)
        refund = "UPDATE customers SET credit = credit + 20 WHERE customer_id = :customer_id"
        database.execute(refund, order)
        return order

    reads = {f"get_{noun}": partial(row, f"{noun}s") for noun in ("order", "customer", "product")}
    return {**reads, "cancel_order": cancel_order}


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


def play(cache: Cache) -> Iterator[Step]:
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
            yield Step(shows, tenant, name, argument, result, event, right)
