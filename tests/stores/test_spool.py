"""An invalidation that the store refused outlives its process."""

import os
import tempfile

import pytest

from semcache.stores import spool
from tests.servers import eventually
from tests.stores.processes import finish, started


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def write_unheard(shop, *items, reply=None):
    """Write from a process that can't reach the store, and that is killed afterwards."""

    async def refuse(*args):
        raise ConnectionError

    def job():
        store = shop.cache._runtime.store.inner
        store.delete = store.lease = store.release = refuse
        with shop.cache.session(tenant="acme", user="ann"):
            for item in items:
                shop.cache.call("add", {"item": item}, lambda: reply)
        os._exit(0)

    finish(started(job))
    shop.stock.update(("acme", item) for item in items)


def owed(tmp_path):
    return list(tmp_path.glob("*owed*/*"))


@pytest.mark.parametrize("is_new", [False, True])
def test_the_next_worker_honours_and_delivers_it(shared_url, shops, mode, is_new, tmp_path):
    shop = shops(shared_url, mode=mode)
    shop.warm("pen")
    shop.warm("ink")
    write_unheard(shop, "pen")
    assert owed(tmp_path)[0].parent.stat().st_mode & 0o077 == 0
    worker = shops(shared_url, mode=mode) if is_new else shop
    assert not worker.hits("pen")
    eventually(lambda: not list(tmp_path.glob("*owed*")))
    assert shop.hits("ink")
    shop.warm("pen")


def test_its_grace_period_holds_too(redis_url, shops, tmp_path):
    shop = shops(redis_url)
    write_unheard(shop, "pen", reply="Error: timed out")
    shop.count("pen")
    eventually(lambda: not owed(tmp_path))
    shop.count("pen")
    assert shop.events[-1].reason == "write_in_progress"


def test_a_long_outage_leaves_few_files(redis_url, shops, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_FILES", 2)
    shop = shops(redis_url)
    shop.warm("last")
    write_unheard(shop, *"abcdef", "last")
    assert len(owed(tmp_path)) == 3
    assert not shop.hits("last")


def test_a_damaged_file_is_removed(tmp_path, shops):
    shop = shops(f"sqlite:///{tmp_path}/cache.db")
    (tmp_path / "cache.db-owed").mkdir()
    (tmp_path / "cache.db-owed" / "cut.v1").write_text('{"names": [')
    assert shop.works()
    assert not owed(tmp_path)
