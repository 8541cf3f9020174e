"""Work and dependencies that a tool keeps out of the cache's sight."""

import types
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC

import pytest

from semcache import Cache
from tests.harness import Harness


@pytest.mark.parametrize(
    "reply",
    [
        lambda: {"task": Future()},
        lambda: ("started", Future()),
        lambda: types.SimpleNamespace(body=(chunk for chunk in "ab")),
    ],
)
async def test_work_inside_a_writes_result_gets_the_grace_period(app, reply):
    app.cache.declare("get", ttl=600)
    await app.call("put", {}, reply())
    await app.call("get", {}, "before")
    assert await app.call("get", {}, "after") == "after"


@pytest.mark.parametrize(("bound", "hits"), [(True, 1), (False, 0)])
def test_depend_in_a_thread_is_never_lost(bound, hits):
    cache, rows = Cache(tenant="acme", user="u1"), ["old"]

    @cache.read(ttl=600, reads=[])
    def get():
        with ThreadPoolExecutor() as pool:
            pool.submit(cache.bind(cache.depend) if bound else cache.depend, "rows").result()
        return rows[0]

    get(), get()
    assert cache.ledger.total.hits == hits
    rows[0] = "new"
    cache.invalidate("rows")
    assert get() == "new"


async def test_a_tool_named_for_today_ends_at_midnight(mode):
    app = Harness(mode, tenant="acme", user="u1", timezone=UTC)
    app.cache.declare("get_todays_agenda", ttl=86_400)
    await app.call("get_todays_agenda", {}, "Monday's")
    app.clock.now += 43_200
    assert await app.call("get_todays_agenda", {}, "Tuesday's") == "Tuesday's"
