"""Stores that are full or busy."""

import sqlite3
from contextlib import closing

import pytest

from semcache import Cache, StoreError
from semcache.stores.sqlite import database, items


def test_disable_works_on_a_full_redis(server, shops):
    shops(server.url, store_timeout=10).warm()
    server.client.config_set("maxmemory", 1)
    shops(server.url, store_timeout=10).cache.disable("count")
    worker = shops(server.url, store_timeout=10)
    assert not worker.hits()
    assert worker.events[-1].reason == "disabled"


def test_disable_is_not_dropped_by_a_locked_file(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENT", 0.01)
    with (
        Cache(f"sqlite:///{tmp_path}/cache.db", store_timeout=0.01) as cache,
        closing(sqlite3.connect(tmp_path / "cache.db", isolation_level=None)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError):
            cache.disable(None)


def test_a_sqlite_lease_costs_the_same_beside_any_number_of_others():
    def steps(others):
        with closing(sqlite3.connect(":memory:")) as db:
            for statement in items.SCHEMA.statements:
                db.execute(statement)
            for holder in range(others):
                items.hold(db, ["root"], f"{holder:x}", 0.0, 30.0)
            counted = []
            db.set_progress_handler(lambda: counted.append(1), 1)
            items.hold(db, ["root"], "mine", 0.0, 30.0)
            assert items.is_held(db, ["root"], 0.0)
            items.hold(db, ["root"], "mine", 0.0, 0.0)
            return len(counted)

    assert steps(500) < 2 * steps(5)
