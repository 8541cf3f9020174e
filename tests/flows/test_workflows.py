"""Reads that call other cached tools: nested reads, workflows and plans."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache import Cache, Semantic


@pytest.fixture
def desk(stored_app):
    app = stored_app
    app.rows = {"a": 1, "b": 2}

    @app.read(ttl=100, scope="tenant", reads=["rows/{name}"], cost=0.5)
    async def row(name):
        return app.rows[name]

    app.row = row
    return app


@pytest.fixture(params=["read", "workflow"])
def outer(request, desk):
    return desk.read(ttl=300, reads=[]) if request.param == "read" else desk.workflow()


@pytest.mark.parametrize("warm", [False, True])
async def test_it_inherits_stamps_from_nested_and_concurrent_calls(desk, outer, warm):
    @desk.workflow()
    async def middle():
        return await desk.row("b")

    @outer
    async def total():
        return sum(await desk.together(desk.row("a"), middle()))

    if warm:
        await desk.row("a"), await middle()
    assert [await total(), await total()] == [3, 3]
    assert (desk.last.outcome, desk.last.cost) == ("hit", 1.0)
    for name, expected in [("a", 12), ("b", 20)]:
        desk.rows[name] = 10
        await desk.invalidate(f"rows/{name}")
        assert await total() == expected
    await desk.invalidate("rows/other")
    await total()
    assert desk.last.outcome == "hit"


async def test_it_inherits_the_earliest_expiry(desk, outer):
    @outer
    async def total():
        return await desk.row("a")

    await desk.row("a")
    desk.clock.now += 70
    await total()
    assert desk.last.ttl_remaining == 30


async def test_it_is_not_stored_after_a_step_that_could_not_be(desk, outer):
    desk.keep_caller()
    desk.cache.declare("log", writes=[])
    desk.cache.declare("picky", ttl=60, cache_if=lambda result: False)
    other = Cache(tenant="acme", user="u1")
    other.declare("elsewhere", ttl=60)

    @outer
    async def total(step):
        if step == "raises":
            with contextlib.suppress(KeyError):
                await desk.row("missing")
        elif step == "invalidates":
            await desk.invalidate("other")
        elif step == "other tenant":
            with desk.cache.session(tenant="globex"):
                await desk.row("a")
        elif step == "other cache":
            other.call("elsewhere", {}, list)
        else:
            await desk.call(step, {})

    for step, reason in {
        "log": "nested_write",
        "no policy": "nested_write",
        "invalidates": "nested_write",
        "picky": "nested_uncacheable",
        "raises": "nested_uncacheable",
        "other tenant": "nested_other_identity",
        "other cache": "nested_other_identity",
    }.items():
        await total(step), await total(step)
        assert (desk.last.outcome, desk.last.not_stored) == ("miss", reason)


async def test_a_read_is_not_stored_wider_than_what_it_used(app):
    app.cache.declare("mine", ttl=60, scope="user")

    @app.read(scope="tenant")
    async def shared():
        return await app.call("mine", {}, app.cache.current_session.user)

    assert await shared() == "u1"
    assert app.last.not_stored == "nested_narrower_scope"
    with app.cache.session(tenant="acme", user="u2"):
        assert await shared() == "u2"


async def test_a_workflow_is_for_one_user_and_300_seconds(desk):
    desk.cache.declare("long", ttl=3600, scope="public")

    @desk.workflow()
    async def flow():
        await desk.call("long", {})
        return desk.cache.current_session.user

    await flow(), await flow()
    assert (desk.last.tier, desk.last.ttl_remaining) == ("workflow", 300)
    with desk.cache.session(tenant="acme", user="u2"):
        assert await flow() == "u2"


async def test_a_workflow_narrows_to_the_session_of_a_step(desk):
    desk.cache.declare("cart", ttl=60, scope="session")

    @desk.workflow()
    async def flow():
        return await desk.call("cart", {}, desk.cache.current_session.id)

    for name in ("s1", "s2"):
        with desk.cache.session(id=name):
            assert [await flow(), await flow()] == [name, name]
            assert desk.last.tier == "workflow"


async def test_a_workflow_on_a_semantic_hit_says_so_and_goes_if_that_was_wrong(desk):
    desk.cache.declare("search", ttl=60, semantic=Semantic("q"))

    @desk.workflow()
    async def answer():
        return await desk.call("search", {"q": "How do I reset my password?"}, "own")

    await desk.call("search", {"q": "how do I reset my password"}, "borrowed")
    assert await answer() == "borrowed"
    hit = desk.events[-2]
    assert await answer() == "borrowed"
    assert (hit.tier, desk.last.tier, desk.last.approximate) == ("semantic", "workflow", True)
    report = desk.cache.areport_wrong if desk.io.is_async else desk.cache.report_wrong
    await desk.io.call(report, hit)
    assert await answer() == "own"
    assert desk.cache.ledger.tools["search"].reported_wrong == 1


async def test_a_plan_is_one_entry_and_falls_back_step_by_step(desk):
    desk.cache.declare("get", ttl=60, reads=["rows/{name}"], ignore=["trace"])
    ran = []

    def execute(tool, arguments):
        ran.append(arguments["name"])
        return desk.rows[arguments["name"]]

    async def plan(*steps):
        steps = [(tool, {"name": name, "trace": len(desk.events)}) for tool, name in steps]
        return await desk.io.call(
            desk.cache.aplan if desk.io.is_async else desk.cache.plan, steps, execute
        )

    a, b = ("get", "a"), ("get", "b")
    assert [await plan(a, b), await plan(a, b)] == [[1, 2], [1, 2]]
    assert (ran, desk.last.tier) == (["a", "b"], "workflow")
    assert await plan(b, a) == [2, 1]
    desk.rows["b"] = 5
    await desk.invalidate("rows/b")
    assert await plan(a, b) == [1, 5]
    assert ran == ["a", "b", "b"]
    ran.clear()
    await plan(("put", "a"), b), await plan(("put", "a"), b)
    assert ran == ["a", "b", "a", "b"]


async def test_a_read_that_left_a_step_running_is_not_stored():
    cache, steps = Cache(tenant="t", user="u"), []
    cache.declare("slow", ttl=60)

    @cache.workflow()
    async def impatient():
        steps.append(asyncio.create_task(cache.acall("slow", {}, lambda: asyncio.sleep(60))))
        await asyncio.sleep(0)
        return f"partial {len(steps)}"

    assert [await impatient(), await impatient()] == ["partial 1", "partial 2"]
    for step in steps:
        step.cancel()


def test_steps_in_a_thread_pool_count_even_without_bind():
    cache, rows = Cache(tenant="t", user="u"), {"a": 1, "b": 2}
    get = cache.read(name="get", ttl=60, reads=["rows/{key}"])(lambda key: rows[key])
    add = cache.write(name="add", writes=["rows/{key}"])(lambda key: rows.update({key: 9}))

    @cache.workflow()
    def pooled(step):
        with ThreadPoolExecutor() as pool:
            return list(pool.map({"get": get, "add": add}[step], "ab"))

    assert pooled("get") == pooled("get") == [1, 2]
    add("b")
    assert pooled("get") == [1, 9]
    pooled("add"), pooled("add")
    assert (cache.ledger.total.workflow_hits, cache.ledger.total.writes) == (1, 5)


@pytest.mark.parametrize("who", [None, {"tenant": "t"}, {"tenant": "t", "user": "u"}])
def test_a_step_in_a_pool_counts_whatever_session_it_has_there(who):
    cache, rates = Cache(), [1]
    rate = cache.read(name="rate", ttl=60, scope="public", reads=["public:r"])(lambda: rates[0])

    def step():
        with cache.session(**who) if who else contextlib.nullcontext():
            return rate()

    @cache.workflow()
    def quote():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(step).result()

    with cache.session(tenant="t", user="u"):
        assert [quote(), quote(), cache.ledger.total.workflow_hits] == [1, 1, 1]
        rates[0] = 2
        cache.invalidate("public:r")
        assert quote() == 2


async def test_it_goes_with_an_exact_hit_that_was_wrong(desk, outer):
    @outer
    async def total(name):
        return await desk.row(name)

    await total("a"), await total("b"), await desk.row("a")
    desk.rows.update(a=10, b=20)
    await desk.io.call(
        desk.cache.areport_wrong if desk.io.is_async else desk.cache.report_wrong, desk.last
    )
    assert [await total("a"), await total("b")] == [10, 2]


@pytest.mark.parametrize(
    "changed", [{"ttl": 5}, {"ttl": 60, "shadow": True}, {"ttl": 60, "probe": len}]
)
def test_a_steps_new_policy_reaches_the_plans_that_are_stored(tmp_path, changed):
    results = []
    for now, policy in (0, {"ttl": 60}), (10, changed), (11, changed):
        url = f"sqlite:///{tmp_path}/c.db"
        with Cache(url, tenant="t", user="u", clock=lambda now=now: now) as cache:
            cache.declare("get", **policy)
            results += cache.plan([("get", {})], lambda *step, now=now: now)
    assert results == [0, 10, 11 if "shadow" in changed else 10]


def calling_get(cache, number):
    return cache.call("get", {}, lambda: number)


@pytest.mark.parametrize("edit", ["version", "code"])
def test_it_goes_when_a_step_is_redefined(tmp_path, edit):
    results = []
    for number in (1, 2, 2):
        with Cache(f"sqlite:///{tmp_path}/c.db", tenant="t", user="u") as cache:
            policy = {"version": number} if edit == "version" else {}
            cache.read(name="get", ttl=60, **policy)(eval(f"lambda: {number}"))
            flow = cache.workflow(name="flow", ignore=["cache", "number"])(calling_get)
            results.append(flow(cache, number))
    assert (results, cache.ledger.total.workflow_hits) == ([1, 2, 2], 1)
