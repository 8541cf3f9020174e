"""An expired entry in place of an error."""

import pytest


@pytest.fixture
def get(stored_app):
    app = stored_app
    app.failing = None

    @app.read(ttl=10, stale_if_error=20, reads=["rows"])
    async def get():
        if app.failing:
            await app.failing()
            raise ConnectionError
        return "old"

    return get


async def nothing():
    pass


async def test_within_the_window_and_not_beyond(stored_app, get):
    app = stored_app
    await get()
    app.failing = nothing
    app.clock.now += 29
    assert await get() == "old"
    assert (app.last.reason, app.last.error) == ("stale_if_error", "ConnectionError")
    assert app.cache.ledger.total.seconds_saved == 0
    app.clock.now += 2
    with pytest.raises(ConnectionError):
        await get()


@pytest.mark.parametrize("when", ["before", "during"])
async def test_never_an_invalidated_entry(stored_app, get, when):
    app = stored_app
    await get()
    app.clock.now += 11
    app.failing = nothing if when == "before" else lambda: app.invalidate("rows")
    if when == "before":
        await app.invalidate("rows")
    with pytest.raises(ConnectionError):
        await get()


async def test_nothing_is_built_on_it(stored_app, get):
    app = stored_app

    @app.workflow()
    async def flow():
        return await get()

    await get()
    app.failing = nothing
    app.clock.now += 11
    assert (await flow(), app.last.not_stored) == ("old", "nested_uncacheable")
