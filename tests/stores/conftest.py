import time
from collections import Counter

import pytest

from semcache.options import Options
from semcache.stores.opening import open_store
from tests.stores.shop import Shop


@pytest.fixture(autouse=True)
def _no_polling(monkeypatch):
    """These tests count commands and commits, to which a cache's background thread would add."""
    monkeypatch.setattr("semcache.operating.background.POLL_SECONDS", 3600)


def _opened(target):
    store = open_store(target, Options(store_timeout=10.0), time.time)
    # Without the wrapper, which would absorb a store's faults.
    yield getattr(store, "inner", store)
    store.close()


@pytest.fixture
def store(any_store):
    yield from _opened(any_store)


@pytest.fixture
def shared_store(shared_url):
    yield from _opened(shared_url)


@pytest.fixture
def shops():
    """Makes workers that share one back end, and closes them."""
    made, stock = [], Counter()

    def make(target, **options):
        made.append(Shop(target, stock, **options))
        return made[-1]

    yield make
    for shop in made:
        shop.cache.close()
