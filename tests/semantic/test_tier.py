import asyncio
import math
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache import Cache, Semantic
from semcache.errors import ModelError
from semcache.semantic import guard, loading
from semcache.semantic.index import neighbours
from tests.semantic.tier_support import Angles, Worker, caller

both = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@both
async def test_serves_the_nearest_above_the_threshold(is_async):
    worker = Worker()
    find = caller(worker, is_async)
    await find("a 0")
    assert worker.last.reason == "no_neighbour"
    await find("a 30")
    source = worker.last.key
    assert worker.last.reason == "below_threshold"
    assert worker.last.similarity == pytest.approx(math.cos(math.radians(30)), abs=1e-5)

    assert await find("a 20") == "a 30"
    assert (worker.last.tier, worker.last.reason) == ("semantic", "similar")
    assert worker.last.source == source


@both
async def test_a_miss_embeds_once_and_an_exact_hit_never(is_async):
    worker = Worker()
    find = caller(worker, is_async)
    await find("a 0")
    await find("a 0")
    assert worker.embedder.texts == ["a 0"]


def test_matches_do_not_drift_along_a_chain():
    worker = Worker()
    assert [worker.find(q) for q in ("a 0", "a 20", "a 40")] == ["a 0", "a 0", "a 40"]


def test_equal_vectors_reach_a_threshold_of_one():
    worker = Worker(semantic={"threshold": 1.0})
    for topic in range(40):
        worker.find(f"t{topic} 7")
        assert worker.find(f"t{topic} 7 again") == f"t{topic} 7"


def test_each_field_reaches_the_threshold_on_its_own():
    worker = Worker(fields=("q", "r"))
    worker.find("a 0", r="b 0")
    assert worker.find("a 1", r="b 25") == "a 1"  # their mean is above the threshold
    assert worker.find("a 5", r="b 5") == "a 0"


def test_other_arguments_must_be_equal():
    worker = Worker()
    worker.find("a 0", limit=1)
    assert worker.find("a 1", limit=2) == "a 1"


def test_text_that_the_model_cannot_represent_is_cached_exactly():
    worker = Worker()
    worker.find("a unknown")
    assert worker.last.reason == "text_unsupported"
    worker.find("a unknown")
    assert (worker.last.tier, len(worker.buckets)) == ("exact", 0)


@pytest.mark.parametrize("scope", ["user", "tenant", "public"])
def test_another_tenant_learns_nothing_of_a_text(scope):
    worker = Worker(policy={"scope": scope})
    worker.find("a 0")
    with worker.cache.session(tenant="other", user="ann"):
        assert worker.find("a 1") == "a 1"
    assert worker.last.reason == "no_neighbour"
    assert (worker.last.similarity, worker.last.source) == (None, None)


@both
async def test_a_dead_neighbour_is_shed_and_hides_no_live_one(is_async):
    worker = Worker()
    find = caller(worker, is_async)
    await find("a 0")
    worker.cache.invalidate("")
    await find("a 25")
    assert (worker.last.reason, len(worker.buckets)) == ("no_neighbour", 1)
    assert await find("a 5") == "a 25"


def test_a_crowd_of_dead_neighbours_hides_no_live_one():
    worker = Worker(semantic={"verifier": lambda a, b: "good" in a and "good" in b})
    for number in range(12):
        worker.find(f"a 0 {number}")
    worker.cache.invalidate("")
    worker.find("a 15 good")
    assert worker.find("a 1 good") == "a 15 good"


def test_an_expired_neighbour_is_not_served():
    worker = Worker()
    worker.find("a 0")
    worker.now += 100
    assert worker.find("a 1") == "a 1"


@both
async def test_a_refused_neighbour_hides_no_good_one_and_verifier_calls_are_bounded(is_async):
    calls = []

    def verifier(a, b):
        calls.append((a, b))
        return a.split()[2] == b.split()[2]

    worker = Worker(semantic={"verifier": verifier})
    find = caller(worker, is_async)
    await find("a 10 red")
    await find("a 1 blue")
    assert await find("a 0 red") == "a 10 red"
    for number in range(8):
        calls.clear()
        await find(f"a 0 colour{number}")
    assert (worker.last.reason, len(calls)) == ("verifier_refused", 3)
    assert worker.last.explanation.count("similar at") == 1


def test_a_match_reported_wrong_is_not_made_again():
    worker = Worker()
    worker.find("a 0")
    worker.find("a 1")
    worker.cache.report_wrong(worker.last)
    worker.find("a 0")
    assert worker.find("a 1") == "a 1"
    assert worker.last.reason == "reported_wrong"


@both
async def test_an_ended_session_leaves_no_vectors(is_async):
    worker = Worker(policy={"scope": "session"})
    find = caller(worker, is_async)
    async with worker.cache.session(tenant="acme", user="ann"):
        await find("a 0")
        assert await find("a 1") == "a 0"
    assert len(worker.buckets) == 0


@pytest.mark.parametrize("scope", ["user", "tenant", "public"])
@pytest.mark.parametrize("who", [{"tenant": "acme"}, {"user": "ann"}])
def test_purge_drops_only_the_text_that_it_covers(scope, who):
    worker = Worker(policy={"scope": scope})
    worker.find("a 0")
    with worker.cache.session(tenant="other", user="bob"):
        worker.find("b 0")
    worker.cache.purge(**who)
    assert (len(worker.buckets), worker.buckets.sample().texts) == (1, ("b 0",))


def test_invalidated_neighbours_of_departed_tenants_are_shed(monkeypatch):
    monkeypatch.setattr(neighbours, "CLEAN_ABOVE", 20)
    worker = Worker()
    for tenant in range(400):
        with worker.cache.session(tenant=tenant, user="ann"):
            worker.find("a 0")
            worker.cache.invalidate("")
    assert len(worker.buckets) <= 21


@both
async def test_without_a_model_exact_caching_goes_on_after_one_warning(is_async, tmp_path, caplog):
    worker = Worker(semantic={"model": tmp_path / "absent"})
    find = caller(worker, is_async)
    for text in ("a 0", "a 1", "a 0"):
        assert await find(text) == text
    assert [(event.outcome, event.reason) for event in worker.events] == [
        ("notice", "model_unavailable"),
        ("miss", "model_unavailable"),
        ("miss", "model_unavailable"),
        ("hit", "same_arguments"),
    ]
    (warning,) = [record for record in caplog.records if record.levelname == "WARNING"]
    assert "absent" in warning.getMessage()
    with pytest.raises(ModelError, match="absent"):
        worker.cache.load_models()


class Gated(Angles):
    """Loading asks for the fingerprint, so that is where this waits or fails."""

    def __init__(self):
        self.texts, self.attempts, self.broken, self.gate = [], 0, False, threading.Event()

    @property
    def fingerprint(self):
        self.attempts += 1
        if self.broken:
            raise OSError("no network")
        self.gate.wait(30)
        return "gated"


def test_searches_miss_while_the_model_loads_in_the_background():
    model = Gated()
    worker = Worker(semantic={"model": model})
    worker.cache.load_models(wait=False)
    worker.find("a 0")
    assert worker.last.reason == "model_loading"
    model.gate.set()
    worker.cache.load_models()
    worker.find("b 0")
    assert (worker.find("b 1"), model.attempts) == ("b 0", 1)


def test_an_embedder_that_exits_while_it_loads_does_not_end_the_program():
    def embed(text):
        raise SystemExit

    with pytest.raises(ModelError, match="SystemExit"):
        Worker(semantic={"model": embed}).cache.load_models()


async def test_first_searches_share_one_load_off_the_event_loop():
    model = Gated()
    worker = Worker(semantic={"model": model})
    calls = asyncio.gather(*(worker.afind(f"t{number} 0") for number in range(8)))
    await asyncio.sleep(0.02)
    assert not worker.events
    model.gate.set()
    await calls
    assert (len(worker.buckets), model.attempts) == (8, 1)


@pytest.mark.parametrize(("pause", "attempts"), [(600, 1), (0, 2)])
def test_a_failed_load_is_retried_only_after_a_pause(monkeypatch, pause, attempts):
    monkeypatch.setattr(loading, "RETRY_AFTER", pause)
    model = Gated()
    model.broken = True
    worker = Worker(semantic={"model": model})
    worker.find("a 0")
    model.broken = False
    worker.find("a 1")  # doesn't wait for the second attempt
    assert worker.last.reason == "model_unavailable"
    model.gate.set()
    for thread in threading.enumerate():
        if thread.name == "semcache-load":
            thread.join()
    worker.find("a 2")
    assert (model.attempts, len(worker.buckets)) == (attempts, attempts - 1)


async def test_embedding_never_runs_on_the_event_loop():
    threads = set()

    def embed(text):
        threads.add(threading.current_thread())
        return [1.0, 0.0]

    await Worker(semantic={"model": embed}).afind("a 0")
    assert threads and threading.current_thread() not in threads


async def test_the_guard_parses_no_candidate_with_other_terms_on_the_event_loop(monkeypatch):
    worker = Worker(semantic={"model": lambda text: [1.0, 0.0], "guard": True})
    for number in range(5):
        worker.find(f"where is parcel 90{number}")
    guard._read_cached.cache_clear()
    threads, detect = [], guard.detect
    monkeypatch.setattr(
        guard, "detect", lambda *args: threads.append(threading.current_thread()) or detect(*args)
    )
    assert await worker.afind("where is parcel 777") == "where is parcel 777"
    assert len(threads) > 1 and threading.current_thread() not in threads[1:]


def test_threads_get_only_their_own_topics_under_eviction():
    worker = Worker(max_vectors=60)

    def ask(number):
        topic = f"t{number * 7 % 90}"
        return worker.find(f"{topic} {number % 11}").split()[0] == topic

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(ask, range(900)))
    assert "semantic_error" not in {event.reason for event in worker.events}
    assert len(worker.buckets) == 60


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_after_warm_up_gets_hits():
    worker = Worker()
    for number in range(50):
        asyncio.run(worker.afind(f"t{number} 0"))

    def child():
        assert worker.find("t1 1") == "t1 0"
        assert asyncio.run(worker.afind("t2 1")) == "t2 0"

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_the_real_model_serves_a_rewording_and_refuses_a_look_alike():
    events = []
    cache = Cache(tenant="acme", user="ann", explain=True, on_event=events.append)

    @cache.read(ttl=60, semantic=Semantic("query"))
    def search(query):
        return query

    first = search("flights from Boston to Denver")
    assert search("Flights from Boston to Denver, please") == first
    assert search("flights from Denver to Boston") != first
    assert events[-1].similarity > 0.92
    assert events[-1].explanation.count("refused") == 1


async def test_async_callers_wait_for_their_own_embedder_side_by_side():
    together = threading.Barrier(3, timeout=30)

    class Remote(Angles):
        def embed(self, text):
            together.wait()
            return super().embed(text)

    worker = Worker(semantic={"model": Remote()})
    await asyncio.gather(*(worker.afind(f"topic{n} 0") for n in range(3)))
    assert len(worker.buckets) == 3
