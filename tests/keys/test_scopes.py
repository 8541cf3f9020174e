"""No result crosses its scope."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache import Cache, IdentityError, Semantic
from tests.harness import Harness

FIRST = {"tenant": "acme", "user": "u1", "id": "s1"}
OTHERS = {
    "same session": FIRST,
    "other session": {**FIRST, "id": "s2"},
    "other user": {**FIRST, "user": "u2"},
    "other tenant": {**FIRST, "tenant": "globex"},
    "other vary": {**FIRST, "vary": {"role": "admin"}},
}
SHARED_WITH = {
    "session": {"same session"},
    "user": {"same session", "other session"},
    "tenant": {"same session", "other session", "other user"},
    "public": {"same session", "other session", "other user", "other tenant"},
}


@pytest.mark.parametrize("scope", SHARED_WITH)
async def test_who_shares_an_entry(stored_app, scope):
    app = stored_app
    app.cache.declare("whoami", ttl=60, scope=scope)
    with app.cache.session(**FIRST):
        await app.call("whoami", {}, "first")
    shared = set()
    for name, who in OTHERS.items():
        with app.cache.session(**who):
            if await app.call("whoami", {}, name) == "first":
                shared.add(name)
    assert shared == SHARED_WITH[scope]


@pytest.mark.parametrize("scope", SHARED_WITH)
async def test_who_shares_a_vector(app, scope):
    app.cache.declare("search", ttl=60, scope=scope, semantic=Semantic("q"))
    with app.cache.session(**FIRST):
        await app.call("search", {"q": "how do I reset my password"}, "first")
    shared = set()
    for name, who in OTHERS.items():
        with app.cache.session(**who):
            if await app.call("search", {"q": "How do I reset my password?"}, name) == "first":
                shared.add(name)
            else:
                assert app.last.source is None
    assert shared == SHARED_WITH[scope] - {"other tenant"}


async def test_a_flight_is_not_shared_between_tenants(app):
    gate = app.gate()

    @app.read(scope="tenant")
    async def whoami():
        if app.cache.current_session.tenant == "acme":
            await gate.pause()
        return app.cache.current_session.tenant

    first = app.start(whoami())
    await gate.reached()
    with app.cache.session(tenant="globex"):
        assert await app.start(whoami()) == "globex"
    gate.open()
    assert await first == "acme"


async def test_names_cannot_run_into_each_other(app):
    app.cache.declare("whoami", ttl=60)
    for tenant, user in [("a:b", "c"), ("a", "b:c"), ("ab", "c"), ("a", "bc"), ("A", "bc")]:
        with app.cache.session(tenant=tenant, user=user):
            assert await app.call("whoami", {}, (tenant, user)) == (tenant, user)


async def test_naming_the_caller_in_reads_narrows_the_scope(app):
    app.cache.declare("profile", ttl=60, scope="tenant", reads=["users/{@user}"])
    await app.call("profile", {}, "u1")
    with app.cache.session(tenant="acme", user="u2"):
        assert await app.call("profile", {}, "u2") == "u2"


def test_namespaces_share_nothing(any_store):
    for namespace in ("shop", "helpdesk"):
        with Cache(any_store, namespace=namespace) as cache:
            cache.declare("name", ttl=60, scope="public")
            assert cache.call("name", {}, lambda n=namespace: n) == namespace


@pytest.mark.parametrize(
    ("scope", "who", "missing"),
    [("user", {}, "tenant and user"), ("user", {"tenant": "t"}, "user"), ("tenant", {}, "tenant")],
)
async def test_a_read_without_its_identity_raises_before_the_tool(mode, scope, who, missing):
    app = Harness(mode, **who)
    app.cache.declare("look", ttl=60, scope=scope)
    with pytest.raises(
        IdentityError, match=f"look has scope '{scope}' but the call has no {missing};"
    ):
        await app.call("look", {"unkeyable": object()})
    assert app.runs == []


async def test_a_write_needs_a_tenant_unless_it_is_public(mode):
    app = Harness(mode)
    app.cache.declare("publish", writes=["public:rates"])
    await app.call("publish", {})
    with pytest.raises(IdentityError, match="unknown"):
        await app.call("unknown", {})
    with pytest.raises(IdentityError, match="tenant="):
        await app.invalidate("orders")
    assert app.runs == ["publish"]


@pytest.mark.parametrize("tenant", ["", "  ", object(), True])
def test_a_tenant_must_be_a_name(tenant):
    with pytest.raises(IdentityError, match="tenant must be"):
        Cache().session(tenant=tenant)


async def test_an_inner_session_replaces_the_outer(app):
    with app.cache.session(tenant="a", user="u", vary="admin") as outer:
        with app.cache.session(tenant="b") as inner:
            assert (inner.tenant, inner.user) == ("b", None)
        assert app.cache.current_session is outer


async def test_session_entries_go_with_the_block_unless_it_has_an_id(stored_app):
    app = stored_app
    app.cache.declare("note", ttl=60, scope="session")
    async with app.cache.session() as session:
        await app.call("note", {}, 1)
        assert await app.call("note", {}, 2) == 1
    assert app.cache.stats().entries == 0
    with app.cache.session(id=session.id):
        assert await app.call("note", {}, 3) == 3
    with app.cache.session(id=session.id):
        assert await app.call("note", {}, 4) == 3


async def test_identity_follows_tasks():
    cache = Cache()

    @cache.read(ttl=60, scope="tenant")
    async def whoami():
        await asyncio.sleep(0)
        return cache.current_session.tenant

    async def visit(tenant):
        with cache.session(tenant=tenant):
            return await asyncio.gather(whoami(), asyncio.create_task(whoami()))

    assert await asyncio.gather(*map(visit, "abc")) == [[t, t] for t in "abc"]


def test_bind_takes_identity_into_a_thread_pool():
    cache = Cache()
    whoami = cache.read(ttl=60, name="whoami")(lambda n: cache.current_session.user)
    with ThreadPoolExecutor(4) as pool, cache.session(tenant="t", user="u"):
        assert set(pool.map(cache.bind(whoami), range(20))) == {"u"}


async def test_tasks_may_enter_one_session_at_once():
    cache = Cache()
    session = cache.session(tenant="t")

    async def visit(turns):
        with session:
            for _ in range(turns):
                await asyncio.sleep(0)
            inside = cache.current_session.tenant
        return inside, cache.current_session.tenant

    assert await asyncio.gather(visit(1), visit(3)) == [("t", None)] * 2
