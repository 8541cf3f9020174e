"""Stepping aside. Load is made with gates and a pretended clock, so no test depends on speed."""

import asyncio
import random
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from semcache.driver import ASYNC
from semcache.semantic import load_limit, thread_pools
from semcache.semantic.load_limit import Busy, LoadLimit
from tests.semantic.test_terms import FIRST, POLITE, REORDERED, real
from tests.semantic.tier_support import Angles, Worker, caller, settled


class Stuck(Angles):
    """Holds the text "slow 0" until it is let go."""

    def __init__(self):
        super().__init__()
        self.reached, self.gate = threading.Event(), threading.Event()

    def embed(self, text):
        if text == "slow 0":
            self.reached.set()
            assert self.gate.wait(30)
        return super().embed(text)


@pytest.mark.parametrize("judge", [{}, {"max_error": 0.05}], ids=["rules", "judge"])
async def test_a_call_behind_a_slow_embedder_runs_and_becomes_a_neighbour_later(mode, judge):
    model = Stuck()
    worker = Worker(semantic={"model": model, **judge})
    find = caller(worker, mode == "async")
    await find("a 0")
    with ThreadPoolExecutor() as pool:
        pool.submit(worker.find, "slow 0")
        assert model.reached.wait(30)
        await asyncio.sleep(0.05)  # far longer than the tool takes
        assert (await find("b 0"), worker.last.reason) == ("b 0", "semantic_busy")
        assert (await find("b 0"), worker.last.tier) == ("b 0", "exact")
        assert "b 0" not in model.texts
        model.gate.set()
    settled(worker)
    assert await find("b 1") == "b 0"


async def test_a_call_does_not_queue_behind_a_slow_verifier(mode):
    model = Stuck()
    worker = Worker(semantic={"verifier": lambda a, b: model.embed("slow 0") is None})
    find = caller(worker, mode == "async")
    await find("a 0")
    with ThreadPoolExecutor() as pool:
        pool.submit(worker.find, "a 1")
        assert model.reached.wait(30)
        await asyncio.sleep(0.05)
        assert (await find("a 2"), worker.last.reason) == ("a 2", "semantic_busy")
        model.gate.set()
    assert len(worker.buckets) == 3


async def test_a_lone_caller_never_steps_aside(mode, monkeypatch):
    monkeypatch.setattr(load_limit, "QUICKEST_TOOL", 0.0)
    worker = real()
    find = caller(worker, mode == "async")
    for number in range(30):
        await find(f"where is order 100{number}")
        await find(f"please, where is order 100{number}")
    assert [event.tier for event in worker.events] == [None, "semantic"] * 30


@pytest.fixture
def crowd(monkeypatch):
    """Sets what the limit allows."""
    state = SimpleNamespace(search=False, spare=False)

    def admit(self, query):
        if not state.search:
            raise Busy

    monkeypatch.setattr(LoadLimit, "admit", admit)
    monkeypatch.setattr(LoadLimit, "leave", lambda *_: False)
    for name in ("can_parse", "can_embed"):
        monkeypatch.setattr(LoadLimit, name, property(lambda _: state.spare))
    yield state
    state.spare = True


def test_a_call_that_stepped_aside_is_read_later_unless_it_was_purged(crowd):
    worker = real()
    assert (worker.find(FIRST), worker.last.reason) == (FIRST, "semantic_busy")
    with worker.cache.session(tenant="acme", user="bob"):
        worker.find("where is my secret parcel")
    worker.cache.purge(user="bob")
    crowd.search = crowd.spare = True
    settled(worker)
    with worker.cache.session():
        assert (len(worker.buckets), worker.find(POLITE)) == (1, FIRST)


@pytest.mark.parametrize("threshold", [0.92, 0.9999])
def test_verdicts_are_the_same_for_neighbours_that_were_never_embedded(crowd, threshold):
    texts = [FIRST, POLITE, REORDERED, "weather ☃ \U0001f9ff", "weather ☃ \U0001f9ff?"]
    answers = []
    for crowd.spare in (False, True):
        crowd.search = True
        worker = real(threshold=threshold)
        answers.append([])
        for text in texts:
            answers[-1].append(worker.find(text))
            if crowd.spare:
                settled(worker)
    assert answers == [[FIRST, FIRST, FIRST if threshold < 0.99 else REORDERED, *texts[3:]]] * 2


def test_another_worker_finds_a_call_that_was_never_embedded(crowd, shared_url):
    crowd.search = True
    first, second = real(shared_url), real(shared_url)
    with first.cache, second.cache:
        first.find(FIRST)
        assert first.buckets.sample().vector == b""
        assert (second.find(POLITE), second.find(REORDERED)) == (FIRST, FIRST)


def simulate(clock, callers, tool, hit_share):
    """One event loop. Gives the share of calls that searched, and the time against no searching."""
    limit, rng, calls, searched, timed = LoadLimit(), random.Random(0), 0, 0, None
    ready = deque([(0.0, None, None, None)] * callers)

    def work(seconds):
        clock.now, clock.cpu = clock.now + seconds, clock.cpu + seconds

    while calls < 5000:
        due, began, query, arrival = ready.popleft()
        clock.now = max(clock.now, due)
        if arrival:
            timed = clock.now - began  # with the time that it waited for the loop
            limit.leave(query, arrival)
        hit = True
        while hit:
            calls, query = calls + 1, SimpleNamespace(tool_seconds=timed)
            arrival, hit = limit.arrive(is_async=True), False
            work(0.00025)
            with suppress(Busy):
                limit.admit(query)
                with limit.spending():
                    work(0.0004)
                searched, hit = searched + 1, rng.random() < hit_share
        ready.append((clock.now + tool, clock.now, query, arrival))
    return searched / calls, clock.now / (calls * max(tool / callers, 0.00025))


@pytest.mark.parametrize("hit_share", [0.1, 0.5])
def test_searches_are_shed_only_when_they_would_slow_the_callers(monkeypatch, hit_share):
    def outcome(callers, tool):
        clock = SimpleNamespace(now=0.0, cpu=0.0, thread_time=lambda: clock.cpu)
        clock.monotonic = clock.perf_counter = lambda: clock.now
        monkeypatch.setattr(load_limit, "time", clock)
        return simulate(clock, callers, tool, hit_share)

    for callers, tool in [(64, 0.1), (4, 0.02), (2000, 5.0)]:
        searched, slowdown = outcome(callers, tool)
        assert searched > 0.95 and slowdown < 1.1
    assert outcome(1, 0.0)[0] == 1
    assert outcome(64, 0.02)[1] < 1.25


async def test_the_queue_is_bounded_and_a_cancelled_caller_leaves_it(monkeypatch):
    monkeypatch.setattr(thread_pools, "MOST_JOBS", 3)
    pool, gate, ran = thread_pools.ThreadPools(1), threading.Event(), []
    jobs = [gate.wait, lambda: ran.append("cancelled"), lambda: ran.append("queued")]
    tasks = [asyncio.create_task(pool.run_within(ASYNC, 60, job)) for job in jobs]
    await asyncio.sleep(0)
    with pytest.raises(Busy):
        await pool.run_within(ASYNC, 60, print)
    assert pool.start(print) is None
    tasks[1].cancel()
    await asyncio.wait([tasks[1]])
    gate.set()
    await tasks[2]
    assert ran == ["queued"]


async def test_a_hung_remote_model_holds_a_bounded_number_of_threads(monkeypatch):
    monkeypatch.setattr(thread_pools, "MOST_JOBS", 2)
    pool, gate = thread_pools.ThreadPools(8), threading.Event()
    for _ in range(2):  # callers that give up leave the queue, but their jobs go on
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pool.run_within(ASYNC, 60, gate.wait), 0.01)
    with pytest.raises(Busy):
        await pool.run_within(ASYNC, 60, print)
    gate.set()
    while not pool.idle:
        await asyncio.sleep(0.001)
    assert await pool.run_within(ASYNC, 60, lambda: "ran") == "ran"
