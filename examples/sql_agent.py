"""One tool runs whatever SQL a model writes. Its queries are cached, table by table.

Run it with `python examples/sql_agent.py`. It needs the `sql` extra.
"""

import contextlib
import sqlite3

from semcache import Cache

SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT);
INSERT INTO customers VALUES (7, 'Acme');
INSERT INTO orders VALUES (1, 7, 'open'), (2, 7, 'open');
"""
NAME = "SELECT name FROM customers WHERE id = 7"
OPEN_ORDERS = "SELECT count(*) FROM orders WHERE status = 'open'"


def main() -> None:
    cache = Cache(tenant="acme", user="ann")
    cache.on_event(lambda event: print(f"{event.outcome:6} {event.reason:17}", end=" "))
    database = sqlite3.connect(":memory:")
    database.executescript(SCHEMA)

    # {@tables} sees only the tables that a statement names. With views, triggers or cascades,
    # leave `reads` and `writes` out, so that every write reaches every query.
    @cache.read(
        ttl=300,
        read_if={"sql": "query", "dialect": "sqlite"},
        reads=["db/{@tables}"],
        writes=["db/{@tables}"],
    )
    def run_sql(query: str) -> list[tuple]:
        return database.execute(query).fetchall()

    def ask(*queries: str) -> None:
        for query in queries:
            print(run_sql(query), query)

    with cache, contextlib.closing(database):
        ask(NAME, OPEN_ORDERS, OPEN_ORDERS)
        # The commit comes after the tool has returned, so the cache's block goes around it.
        with cache.transaction(), database:
            ask("UPDATE orders SET status = 'shipped' WHERE id = 1", OPEN_ORDERS, NAME)
        ask(OPEN_ORDERS, OPEN_ORDERS, "SELECT random() IS NULL")


if __name__ == "__main__":
    main()
