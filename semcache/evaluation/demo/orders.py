"""The demo's exact tier: record an agent, suggest a policy, and replay the next day's calls."""

import contextlib
import random
import sqlite3
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from semcache.cache import Cache
from semcache.evaluation.replay import player
from semcache.evaluation.replay.variants import as_a_memo
from semcache.evaluation.suggest import suggest
from semcache.evaluation.traces.reading import read_trace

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
    memo_hits: int  # of a memo, which is a cache that ignores writes
    memo_stale: int


def learn() -> Learned:
    """Draft a policy from Monday's calls, and try it on Tuesday's beside a plain memo."""
    with tempfile.TemporaryDirectory() as folder:
        monday, tuesday = Path(folder, "monday.jsonl"), Path(folder, "tuesday.jsonl")
        recorded = _record_a_day(monday, seed=1)
        _record_a_day(tuesday, seed=2)
        found, later = suggest(monday), read_trace(tuesday)
    ours = player.play(later, found.config).total
    memo = player.play(later, as_a_memo(found.config)).total
    return Learned(
        recorded=recorded,
        config=found.toml,
        reads=ours.reads,
        hits=ours.hits,
        stale=ours.wrong,
        memo_hits=memo.hits,
        memo_stale=memo.wrong,
    )


def _record_a_day(trace: Path, seed: int) -> int:
    """Record an agent whose tools have no policy, and return the number of its calls."""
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
    """Fill the database, and return its tools by name. Cancelling an order also refunds it."""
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
