import asyncio
import queue

import pytest

from semcache import Cache
from tests.freshness.support import Rig


class Shop:
    """An async tool whose fetches the test can hold up or break."""

    def __init__(self):
        self.now, self.price, self.callers, self.events, self.broken = 0.0, 1, [], [], False
        self.gate = asyncio.Event()
        self.gate.set()
        self.cache = cache = Cache(clock=lambda: self.now, on_event=self.events.append, tenant="t")

        @cache.read(ttl=100, refresh_ahead=0.8, scope="tenant", reads=["prices"])
        async def get(items=()):
            self.callers.append(cache.current_session.user)
            price = self.price + len(items)
            await self.gate.wait()
            if self.broken:
                raise ConnectionError
            return price

        self.get = get

    async def at(self, *times):
        """Read at each time, letting background work go as far as it can in between."""
        answers = []
        for self.now in times:
            answers.append(await self.get())
            await settle()
        return answers


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def test_a_hot_entry_is_replaced_before_it_expires():
    shop = Shop()
    await shop.at(0, 10, 79)
    assert len(shop.callers) == 1
    shop.price = 2
    assert await shop.at(80, 120) == [1, 2]
    assert [event.reason for event in shop.events if event.outcome == "miss"] == [
        "not_found",
        "refresh_ahead",
    ]
    assert shop.events[-1].ttl_remaining == 60


async def test_one_late_hit_does_not_make_an_entry_hot():
    shop = Shop()
    await shop.at(0, 90)
    assert len(shop.callers) == 1


async def test_it_runs_as_the_caller_whose_hit_started_it():
    shop = Shop()
    for user, time in (("ada", 0), ("bob", 10), ("cy", 90)):
        with shop.cache.session(user=user):
            shop.now = time
            await shop.get()
    await settle()
    assert shop.callers == ["ada", "cy"]


async def test_a_refresh_that_races_a_write_is_thrown_away():
    shop = Shop()
    await shop.at(0, 10)
    shop.gate.clear()
    await shop.at(90)
    shop.price = 2
    await shop.cache.ainvalidate("prices")
    shop.gate.set()
    await settle()
    assert shop.events[-1].not_stored == "raced_write"
    assert await shop.at(91) == [2]


async def test_a_failed_refresh_is_not_repeated_and_extends_nothing():
    shop = Shop()
    await shop.at(0, 10)
    shop.broken = True
    assert await shop.at(85, 90, 95) == [1, 1, 1]
    assert len(shop.callers) == 2
    with pytest.raises(ConnectionError):
        await shop.at(100)


async def test_arguments_that_the_caller_reuses_do_not_poison_the_entry():
    shop = Shop()
    items = ["tea"]
    for shop.now in (0, 10, 90):
        await shop.get(items)
    items.append("milk")
    await settle()
    assert await shop.get(["tea"]) == 2


def test_a_plain_function_is_refreshed_on_a_thread():
    rig, finished = Rig(ttl=100, refresh_ahead=0.5), queue.Queue()
    rig.cache.on_event(lambda event: event.reason == "refresh_ahead" and finished.put(event))
    rig.read()
    rig.values["a"] = 1
    rig.now += 60
    assert [rig.read(), rig.read()] == [0, 0]
    assert finished.get(timeout=60).not_stored is None
    rig.now += 45
    assert (rig.read(), rig.fetches) == (1, 2)
