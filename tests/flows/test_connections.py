"""SQL sent as text that changes its connection's state, on real SQLite connections."""

import contextlib
import random
import sqlite3

import pytest

from semcache.stores.memory import MemoryStore
from tests.harness import Clock, Harness

STOCK = "SELECT n FROM stock"
SHADOWING = "CREATE TEMP TABLE stock AS SELECT 99 AS n"  # as near as SQLite comes to USE


@pytest.fixture
def connect(tmp_path):
    with contextlib.ExitStack() as stack:

        def connect():
            connection = sqlite3.connect(tmp_path / "shop.db", timeout=0, isolation_level=None)
            connection.execute("PRAGMA synchronous = OFF")
            return stack.enter_context(contextlib.closing(connection))

        script = "PRAGMA journal_mode = WAL; CREATE TABLE stock (n); INSERT INTO stock VALUES (10)"
        connect().executescript(script)
        yield connect


class Worker(Harness):
    def __init__(self, mode, store=None, stateless=False, **policy):
        # With `autocommit` the cache doesn't look for connections, so only the text counts.
        super().__init__(mode, store, store_timeout=10, autocommit=True)
        rule = {"sql": "query", "dialect": "sqlite", "stateless": stateless}
        self.cache.declare("sql", ttl=60, scope="tenant", read_if=rule, **policy)

    def session(self, user, id=None):
        return self.cache.session(tenant="acme", user=user, id=id)

    async def run(self, execute, query, tool="sql"):
        call = self.cache.acall if self.io.is_async else self.cache.call
        return await self.io.call(lambda: call(tool, {"query": query}, execute))

    async def sql(self, connection, query, tool="sql"):
        return await self.run(lambda: connection.execute(query).fetchall(), query, tool)

    async def ask(self, user, connection, *queries, id=None, tool="sql"):
        """Each query is in a session of its own, as in a web request. Gives the last result."""
        for query in queries:
            with self.session(user, id):
                rows = await self.sql(connection, query, tool)
        return rows

    async def caches(self, user, connection, **options):
        await self.ask(user, connection, STOCK, STOCK, **options)
        return self.last.outcome == "hit"


@pytest.mark.parametrize("begin", ["BEGIN", "SAVEPOINT a"])
@pytest.mark.parametrize(("end", "left"), [("COMMIT", 0), ("ROLLBACK", 10)])
async def test_uncommitted_rows_stay_with_their_connection(mode, connect, caplog, begin, end, left):
    app, ann, bob = Worker(mode), connect(), connect()
    assert await app.ask("ann", ann, begin, "UPDATE stock SET n = 0", STOCK) == [(0,)]
    assert await app.ask("bob", bob, STOCK, STOCK) == [(10,)]
    assert app.last.outcome == "hit"
    assert await app.ask("ann", ann, STOCK) == [(0,)]
    assert app.last.reason == "in_transaction"
    assert await app.ask("ann", ann, end, STOCK) == [(left,)]
    assert await app.ask("bob", bob, STOCK) == [(left,)]
    assert app.last.outcome == "hit"
    assert caplog.text.count("stateless = true") == 1


async def test_so_they_do_when_the_connection_is_dropped(mode, any_store, connect):
    app, ann = Worker(mode, any_store), connect()
    with app.cache:
        await app.ask("ann", ann, "BEGIN", "UPDATE stock SET n = 0", STOCK)
        ann.close()
        for user in ("ann", "bob"):
            assert await app.ask(user, connect(), STOCK) == [(10,)]
        with pytest.raises(sqlite3.OperationalError, match="no transaction"):
            await app.ask("ann", connect(), "ROLLBACK")
        assert await app.caches("ann", connect())


async def test_a_transaction_that_did_not_end_is_still_open(mode, connect):
    app, ann = Worker(mode), connect()
    script = "BEGIN; UPDATE stock SET n = 0; nonsense; COMMIT"
    with app.session("ann"):
        with pytest.raises(sqlite3.OperationalError):
            await app.run(lambda: ann.executescript(script), script)
        await app.run(lambda: "Error: database is locked", "COMMIT")
        assert not await app.caches("ann", ann)
        await app.ask("ann", connect(), "BEGIN", "COMMIT")  # in another conversation
        await app.sql(ann, STOCK)
        assert app.last.reason == "in_transaction"


@pytest.mark.parametrize("statement", [SHADOWING, "BEGIN"])
async def test_other_tools_on_the_connection_are_covered(mode, connect, statement):
    app, ann, other = (
        Worker(mode, reads=["db/{@tables}"], writes=["db/{@tables}"]),
        *[connect() for _ in range(2)],
    )
    app.cache.declare("stock", ttl=60, reads=["db/stock"])
    app.cache.declare("weather", ttl=60, reads=["sky"])
    connection = ann

    @app.workflow()
    async def report():
        return await app.sql(connection, STOCK)

    await app.ask("ann", ann, statement, "UPDATE stock SET n = 99")
    for connection, rows in ((ann, [(99,)]), (other, [(10,)])):
        assert await app.ask("ann", connection, STOCK, tool="stock") == rows
        with app.session("ann"):
            assert await report() == rows
    assert await app.caches("ann", ann, tool="weather")


@pytest.mark.parametrize("statement", [SHADOWING, "BEGIN"])
async def test_the_statement_may_come_through_a_plain_write(mode, connect, statement):
    app, ann = Worker(mode), connect()
    for prose in ("how to use git", "set an alarm to 7", "begin transaction example"):
        with app.session("ann"):
            await app.run(list, prose, "assistant")
    assert await app.caches("ann", ann)
    await app.ask("ann", ann, statement, "UPDATE stock SET n = 99", tool="execute")
    assert await app.ask("ann", ann, STOCK) == [(99,)]
    assert await app.ask("bob", connect(), STOCK) == [(10,)]


async def test_after_a_setting_a_conversation_still_hits(mode, connect, caplog):
    app, ann = Worker(mode), connect()
    await app.ask("ann", ann, SHADOWING, id="chat")
    assert await app.caches("ann", ann, id="chat") and await app.caches("bob", connect())
    assert await app.ask("ann", ann, STOCK, id="chat") == [(99,)]
    assert await app.ask("ann", connect(), STOCK) == [(10,)]
    assert caplog.text.count("id=conversation_id") == 1


async def test_with_a_new_connection_for_each_call_nothing_lasts(mode, connect, caplog):
    app = Worker(mode, stateless=True)
    for statement in (SHADOWING, "BEGIN"):
        await app.ask("ann", connect(), statement)
    assert await app.caches("ann", connect())
    assert not caplog.text


@pytest.mark.parametrize("owner", ["worker", "user", "conversation"])
async def test_random_histories_of_two_workers(mode, connect, owner):
    """Whoever holds the connections, a read gives what its own connection would."""
    statements = [STOCK] * 12 + ["BEGIN", "COMMIT", "ROLLBACK"] + ["UPDATE stock SET n = n + 1"] * 2
    hits = 0
    for seed in range(6):
        chance, store, connections = random.Random(seed), MemoryStore(2**20, Clock()), {}
        workers = [Worker(mode, store) for _ in range(2)]
        for _ in range(150):
            app, user, id = (chance.choice(x) for x in (workers, ("ann", "bob"), ("a", "b")))
            key = (app, user, id)[: ["worker", "user", "conversation"].index(owner) + 1]
            connection = connections[key] = connections.get(key) or connect()
            query = SHADOWING if chance.random() < 0.01 else chance.choice(statements)
            with contextlib.suppress(sqlite3.OperationalError):
                rows = await app.ask(user, connection, query, id=id)
                assert query != STOCK or rows == connection.execute(STOCK).fetchall(), seed
        hits += sum(app.cache.ledger.total.hits for app in workers)
        for connection in connections.values():
            connection.close()
    assert hits > 50


@pytest.mark.parametrize("conversation", [None, "chat"])
@pytest.mark.parametrize(
    ("dialect", "texts", "is_open"),
    [
        ("tsql", ["BEGIN TRANSACTION", "BEGIN TRANSACTION", "COMMIT"], True),
        ("tsql", ["BEGIN TRAN", "BEGIN TRAN", "COMMIT", "COMMIT"], False),
        ("tsql", ["BEGIN TRAN", "BEGIN TRAN DELETE FROM stock COMMIT"], True),
        ("tsql", ["BEGIN TRAN BEGIN TRAN COMMIT"], True),
        ("tsql", ["BEGIN TRAN BEGIN TRAN COMMIT", "COMMIT"], False),
        ("tsql", ["BEGIN TRAN BEGIN TRAN", "ROLLBACK"], False),
        ("tsql", ["BEGIN TRAN BEGIN TRAN", "ROLLBACK", "BEGIN TRAN", "COMMIT"], False),
        ("tsql", ["BEGIN TRAN", "COMMIT BEGIN TRAN", "COMMIT"], False),
        ("tsql", ["BEGIN SET NOCOUNT ON; BEGIN TRAN; DELETE FROM stock; COMMIT; END"], False),
        (None, ["BEGIN TRANSACTION", "BEGIN TRAN", "COMMIT"], True),
        ("postgres", ["BEGIN", "BEGIN", "COMMIT"], False),
    ],
)
async def test_a_commit_ends_only_one_level_of_a_nested_transaction(
    mode, conversation, dialect, texts, is_open
):
    app = Worker(mode)
    app.cache.declare("nesting", ttl=60, read_if={"sql": "query", "dialect": dialect})
    with app.session("ann", conversation):
        for text in (*texts, STOCK):
            await app.run(lambda: "done", text, tool="nesting")
    assert (app.last.reason == "in_transaction") == is_open
