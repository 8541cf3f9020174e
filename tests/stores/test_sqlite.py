"""What is particular to a file: its size, its format, and what is left in it."""

import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from semcache import Cache, ConfigError, StoreError
from semcache.driver import SYNC, run
from semcache.options import Options
from semcache.stores.base import Entry, Owner
from semcache.stores.outages import StoreFull
from semcache.stores.sqlite import database
from semcache.stores.sqlite.store import SQLiteStore
from tests.harness import Clock
from tests.servers import eventually

MEGABYTE = 2**20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.db"


def opened(path, clock=None, **options):
    return SQLiteStore(f"sqlite:///{path}", Options(**options), clock or Clock())


def put(store, name, payload=b"x" * 1000, ttl=60, user="ann"):
    stamps = run(store.stamp(SYNC, ["s:n:", f"s:b:{name}"], ttl))
    entry = Entry(payload, stamps, 0, ttl, Owner("", "acme", user, "get"))
    return run(store.put(SYNC, f"s:e:{name}", entry, ttl))


def hits(store, name):
    return isinstance(run(store.get(SYNC, f"s:e:{name}")), Entry)


def files(path):
    return list(path.parent.glob(f"{path.name}*"))


def disk(path):
    return sum(file.stat().st_size for file in files(path))


def outside(path):
    return closing(sqlite3.connect(path, isolation_level=None))


def test_entries_and_leases_survive_a_restart(path):
    with closing(opened(path)) as store:
        put(store, "a")
        run(store.lease(SYNC, ["s:b:busy"], "writer", 30))
    with closing(opened(path)) as store:
        assert hits(store, "a")
        assert run(store.stamp(SYNC, ["s:b:busy"], 60)) is None
    assert path.stat().st_mode & 0o077 == 0


def test_a_relative_path_is_fixed_when_the_cache_is_made(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    with Cache("sqlite:///my cache?#%20.db", tenant="acme") as cache:
        monkeypatch.chdir("elsewhere")
        cache.invalidate("orders")
        cache.call("pay", {}, lambda: 1, idempotency_key="k")
    assert sorted(file.name for file in tmp_path.rglob("*.db")) == [
        "my cache?#%20.db",
        "my cache?#%20.idempotency.db",
    ]


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///", "sqlite://a.db", "sqlite:///:memory:"])
def test_a_url_must_name_a_file(url):
    with pytest.raises(ConfigError, match="sqlite:///relative"):
        Cache(url)


def test_a_missing_folder_or_a_folder_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"can't create .*nowhere.*No such file"):
        opened(tmp_path / "nowhere" / "cache.db")
    with pytest.raises(ConfigError, match="not a semcache cache"):
        opened(tmp_path)


def _database(path):
    with outside(path) as db:
        db.execute("CREATE TABLE items (name)")


def _later_version(path):
    opened(path).close()
    with outside(path) as db:
        db.execute("PRAGMA user_version = 2")


def _idempotency_records(path):
    with Cache(tenant="acme", idempotency_store=f"sqlite:///{path}") as cache:
        cache.call("pay", {}, lambda: 1, idempotency_key="k")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("\n"), "not a semcache cache"),
        (lambda path: path.write_text("a line of notes\n" * 500), "not a semcache cache"),
        (_database, "not a semcache cache"),
        (_idempotency_records, "not a semcache cache"),
        (_later_version, "version 2 cache.*upgrade semcache"),
    ],
)
def test_another_file_is_refused_and_unharmed(path, make, message):
    make(path)
    before = path.read_bytes()
    with pytest.raises(ConfigError, match=message):
        opened(path)
    assert path.read_bytes() == before
    assert files(path) == [path]


@pytest.mark.parametrize("damage", ["UPDATE items SET value = 'junk'", "truncate", "scramble"])
def test_a_damaged_file_is_never_a_hit(path, damage):
    def ask(answer):
        with Cache(f"sqlite:///{path}", tenant="acme", user="ann") as cache:
            cache.declare("get", ttl=60)
            return cache.call("get", {}, lambda: answer)

    ask("first")
    if damage == "truncate":
        os.truncate(path, 5000)
    elif damage == "scramble":
        path.write_bytes(path.read_bytes()[:4096] + random.Random(1).randbytes(40960))
    else:
        with outside(path) as db:
            db.execute(damage)
    assert ask("second") == "second"


@pytest.mark.parametrize("make", [lambda path: opened(path).close(), _idempotency_records])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: bytes(4096) + data[4096:],
        lambda data: random.Random(1).randbytes(100) + data[100:],
        lambda data: data[:16] + b"\1\1" + data[18:],
        lambda data: data[:100],
        lambda data: data[:7],
    ],
)
def test_a_damaged_header_is_an_outage_and_is_left_alone(path, caplog, make, damage):
    make(path)
    path.write_bytes(before := damage(path.read_bytes()))
    with Cache(f"sqlite:///{path}", tenant="acme", user="ann") as cache:
        cache.declare("get", ttl=60)
        assert [cache.call("get", {}, lambda n=n: n) for n in range(2)] == [0, 1]
        assert f"{path} is damaged" in caplog.text
        assert path.read_bytes() == before
        path.unlink()
        eventually(lambda: cache.call("get", {}, time.time) == cache.call("get", {}, time.time))


def test_a_damaged_application_id_is_an_outage(path):
    opened(path).close()
    with outside(path) as db:
        db.execute("PRAGMA application_id = 0")
    with closing(opened(path)) as store, pytest.raises(StoreError, match="damaged"):
        hits(store, "a")


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("wrote_before", [False, True])
@pytest.mark.parametrize("next_call", ["read", "write"])
def test_a_restored_backup_hides_no_write_from_its_writer(path, in_place, wrote_before, next_call):
    backup = path.with_name("backup")
    with closing(opened(path)) as store, closing(opened(path)) as other:
        if wrote_before:
            run(store.delete(SYNC, ["s:b:a"]))
        put(store, "a")
        with outside(path) as db, outside(backup) as copy:
            db.backup(copy)
        run(store.release(SYNC, ["s:b:a"], "writer", 0))
        if in_place:
            with outside(path) as db, outside(backup) as copy:
                copy.backup(db)
        else:
            for file in files(path):
                file.unlink()
            backup.rename(path)
        for _ in range(3):
            run(other.delete(SYNC, ["s:b:unrelated"]))
        if next_call == "write":
            run(store.delete(SYNC, ["s:b:unrelated"]))
        assert not hits(store, "a")
        assert not hits(other, "a")
        put(store, "a")
        assert hits(store, "a")


def test_a_backup_of_an_earlier_release_is_migrated_when_it_is_restored_in_place(path):
    backup, stock = path.with_name("backup"), [1]
    with Cache(f"sqlite:///{path}", tenant="t", user="u") as cache:
        cache.declare("get", ttl=300, reads=["stock"])

        def get():
            return cache.call("get", {}, lambda: stock[0])

        get()
        with outside(path) as db, outside(backup) as copy:
            db.backup(copy)
            copy.execute("DROP TABLE writers")
        stock[0] = 2
        cache.invalidate("stock")
        with outside(path) as db, outside(backup) as copy:
            copy.backup(db)
        eventually(lambda: get() != 2 or cache.ledger.total.hits)
        assert get() == 2
        assert cache.ledger.total.hits == 2


AFTER_MAIN = """
import asyncio, sys, threading
from semcache import Cache

async def serve():
    threading.main_thread().join()
    events = []
    cache = Cache(sys.argv[1], tenant="t", user="u", on_event=events.append, store_timeout=10)
    cache.declare("get", ttl=300)
    for _ in range(2):
        await cache.acall("get", {}, int)
    print(*(event.outcome for event in events))

threading.Thread(target=asyncio.run, args=(serve(),)).start()
"""


def test_async_calls_work_after_the_main_thread_has_ended(path, redis_url):
    for url in (f"sqlite:///{path}", redis_url.replace("127.0.0.1", "localhost")):
        ended = subprocess.run([sys.executable, "-c", AFTER_MAIN, url], capture_output=True)
        assert ended.stdout.split() == [b"miss", b"hit"], ended.stderr


@pytest.mark.parametrize("suffixes", [("",), ("", "-wal", "-shm")])
def test_a_deleted_file_does_not_hide_invalidations(path, suffixes):
    with closing(opened(path)) as old:
        put(old, "a")
        for suffix in suffixes:
            Path(f"{path}{suffix}").unlink()
        assert not hits(old, "a")
        put(old, "b")
        with closing(opened(path)) as new:
            assert hits(new, "b")
            run(new.delete(SYNC, ["s:b:b"]))
        assert not hits(old, "b")


def test_the_files_stay_within_max_bytes_and_keep_leases_and_what_is_used(path):
    with closing(opened(path, max_bytes=MEGABYTE)) as store:
        run(store.lease(SYNC, ["s:b:busy"], "writer", 30))
        run(store.lock(SYNC, "s:l:flight", "leader", 30))
        put(store, "hot")
        for n in range(300):
            put(store, n)
            run(store.stamp(SYNC, [f"s:b:unused/{n}"], 60))
            run(store.append(SYNC, f"s:v:{n % 7}", b"v" * 5000, Owner(""), 60, 10**6))
            assert hits(store, "hot")
            assert disk(path) <= MEGABYTE
        assert hits(store, 299)
        assert not hits(store, 0)
        assert run(store.stats(SYNC, "")).bytes > MEGABYTE / 4
        assert run(store.stamp(SYNC, ["s:b:busy"], 60)) is None
        assert not run(store.lock(SYNC, "s:l:flight", "other", 30))
        assert not put(store, "huge", b"x" * MEGABYTE)
        assert hits(store, "hot")


def test_lowering_max_bytes_shrinks_the_file(path):
    with closing(opened(path)) as store:
        for n in range(30):
            put(store, n, b"x" * 100_000)
    with closing(opened(path, max_bytes=MEGABYTE)) as store:
        put(store, "new")
        assert hits(store, "new")
    assert disk(path) <= MEGABYTE


def test_expired_rows_and_the_leases_of_dead_writers_are_removed(path):
    clock = Clock()
    with closing(opened(path, clock)) as store, outside(path) as db:
        for n in range(10):
            put(store, n, ttl=5)
            run(store.lease(SYNC, [f"s:b:dead/{n}"], "writer", 5))
        clock.now += 100
        put(store, "new")
        run(store.lease(SYNC, ["s:b:live"], "writer", 5))
        assert db.execute("SELECT count(*) FROM items").fetchone() == (3,)
        assert db.execute("SELECT name FROM holds").fetchall() == [("s:b:live",)]


def test_hits_do_not_write(path, monkeypatch):
    monkeypatch.setattr("semcache.stores.sqlite.store._NOTE_SECONDS", 1e9)
    with closing(opened(path)) as store, outside(path) as db:
        put(store, "a")
        before = db.execute("PRAGMA data_version").fetchone()
        assert all(hits(store, "a") for _ in range(50))
        assert db.execute("PRAGMA data_version").fetchone() == before


def test_a_process_that_only_hits_still_keeps_its_entries_in(path, monkeypatch):
    monkeypatch.setattr("semcache.stores.sqlite.store._NOTE_SECONDS", 0)
    with closing(opened(path, max_bytes=1)) as writer, closing(opened(path)) as reader:
        put(writer, "hot")
        for n in range(200):
            put(writer, n)
            assert hits(reader, "hot")
        assert not hits(writer, 0)


def test_a_write_does_the_same_work_at_any_size(path):
    def steps():
        counted = []
        store._db._writer.connection.set_progress_handler(lambda: counted.append(1), 1)
        run(store.lease(SYNC, ["s:n:", "s:b:"], "writer", 30))
        run(store.release(SYNC, ["s:n:", "s:b:"], "writer", 0))
        put(store, "a")
        store._db._writer.connection.set_progress_handler(None, 1)
        return len(counted)

    with closing(opened(path)) as store:
        put(store, "a")
        steps()
        small = steps()
        for n in range(1000):
            put(store, n)
        assert steps() <= small * 1.1


def test_purged_text_is_gone_from_the_file_and_its_log(path):
    chance = random.Random(7)
    with closing(opened(path)) as store, closing(opened(path)) as other:
        for _ in range(600):
            user = chance.choice(["ann", "bob"])
            text = f"words of {user} ".encode() * chance.choice([1, 20, 700])
            put(store, f"about-{user}-{chance.randrange(150)}", text, user=user)
            run(store.append(SYNC, "s:v:1", text, Owner("", "acme", user), 60, 200))
        put(store, "kept", user="bob")
        assert hits(other, "kept")
        assert run(store.purge(SYNC, Owner("", user="ann"))) > 100
        assert hits(other, "kept")
        left = b"".join(file.read_bytes() for file in files(path))
    assert b"words of bob" in left
    assert b"words of ann" not in left
    assert b"about-ann" not in left


def test_purge_says_so_if_a_reader_keeps_the_text_on_disk(path, monkeypatch):
    monkeypatch.setattr(database, "PATIENT", 0.05)
    with closing(opened(path)) as store, outside(path) as db:
        put(store, "a")
        db.execute("BEGIN")
        db.execute("SELECT * FROM items").fetchall()
        with pytest.raises(StoreError, match="purge again"):
            run(store.purge(SYNC, Owner("")))
        assert not hits(store, "a")


def test_a_full_disk_is_not_an_outage(path):
    with closing(opened(path)) as store:
        put(store, "a")
        store._db._writer.connection.execute("PRAGMA max_page_count = 20")
        with pytest.raises(StoreFull):
            put(store, "b", b"x" * 200_000)
        assert hits(store, "a")
        run(store.delete(SYNC, ["s:b:a"]))
        assert not hits(store, "a")
