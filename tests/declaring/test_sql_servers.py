"""The SQL classifier against real servers: what it calls a read runs in a read-only transaction."""

import itertools
from typing import Any, NamedTuple

import psycopg
import pymysql
import pytest

from semcache import Cache
from semcache.declaring.sql.connection_state import change_of
from semcache.declaring.sql.statements import classify
from tests.declaring import databases
from tests.declaring.databases import run

TABLES = """
CREATE TABLE t (a INT, b INT, created TIMESTAMP NULL); CREATE TABLE u (a INT, c INT);
INSERT INTO t VALUES (1, 2, '2020-01-01'); INSERT INTO u VALUES (1, 3); CREATE SEQUENCE s;
"""
REFUND = {
    "postgres": "CREATE FUNCTION refund(n INT) RETURNS INT LANGUAGE SQL "
    "AS 'INSERT INTO u VALUES (n, n) RETURNING a'",
    "mysql": "CREATE FUNCTION refund(n INT) RETURNS INT "
    "BEGIN INSERT INTO u VALUES (n, n); RETURN n; END",
}

# Each expression goes in each place, and each statement in each wrapping. Not all of them are
# valid on both servers.
EXPRESSIONS = [
    *("1", "abs(-1)", "length('DELETE FROM t')", "(SELECT max(a) FROM u)", "length(version())"),
    *("refund(1)", "REFUND /* gap */ (1)", '"refund"(1)', "`refund`(1)", "abs(refund(1))"),
    *("shop.refund(1)", "public.refund(1)", "nextval('s')", "nextval(s)", "NEXT VALUE FOR s"),
    *("setval('s', 5)", "setval(s, 5)", "(SELECT a FROM u LIMIT 1 FOR UPDATE)", "lo_create(0)"),
    *("1 /*! + refund(1) */", "1 /*M! + refund(1) */", "1--refund(1)\n", "1 # refund(1)\n"),
    *("1 /* /* */ + refund(1) -- */\n", r"length('\') + refund(1) + length('--')"),
    r"length('\'') + refund(1) -- ')" + "\n",
]
PLACES = [
    "SELECT {}",
    "VALUES ({})",
    "SELECT a FROM t WHERE a IN (0, {})",
    "SELECT a FROM t ORDER BY a + {}",
    "SELECT a FROM t GROUP BY a HAVING sum(b) > {}",
    "SELECT t.a FROM t JOIN u ON u.a = {}",
    "SELECT CASE WHEN a = 1 THEN {} END FROM t",
    "SELECT sum(a) OVER (PARTITION BY b + {}) FROM t",
    "WITH c AS (SELECT {} AS x) SELECT x FROM c",
    "SELECT 0 UNION SELECT {}",
    "SELECT a FROM t LIMIT {}",
    "SHOW TABLES WHERE {}",
]
STATEMENTS = [
    *("SELECT * FROM t", "TABLE t", "SELECT a FROM ONLY t", "SHOW TABLES", "SHOW timezone"),
    *("DESCRIBE t", "SHOW CREATE TABLE t", "SHOW INDEX FROM t", "SELECT refund(1)"),
    *("SELECT * FROM information_schema.tables", "SELECT * FROM refund(1)"),
    *("SELECT * FROM t FOR UPDATE", "SELECT * FROM t FOR KEY SHARE", "SELECT * INTO v FROM t"),
    *("INSERT INTO t (a) VALUES (1)", "REPLACE INTO t (a) VALUES (1)", "UPDATE t SET a = 2"),
    *("DELETE FROM t", "DELETE FROM t RETURNING a", "TRUNCATE t", "DROP TABLE t", "DO refund(1)"),
    "CREATE TABLE v AS SELECT 1 AS a",
    "MERGE INTO t USING u ON t.a = u.a WHEN MATCHED THEN DELETE",
]
WRAPPINGS = [
    *("{}", "({})", "{};", "/* SELECT */ {}", "SELECT 1; {}", "SELECT 1\n{}", "SHOW TABLES; {}"),
    *("EXPLAIN {}", "EXPLAIN ANALYZE {}", "EXPLAIN (ANALYZE, FORMAT JSON) {}", "ANALYZE {}"),
    *("WITH c AS ({}) SELECT 1", "WITH c AS (SELECT 1) {}", "SELECT * FROM ({}) AS x"),
    *("SELECT 1 /* /* */; {}; -- */", r"SELECT '\'; {}; -- '", "SELECT 1--1; {}"),
]
TEXTS = [
    *(place.format(part) for place, part in itertools.product(PLACES, EXPRESSIONS)),
    *(wrapping.format(part) for wrapping, part in itertools.product(WRAPPINGS, STATEMENTS)),
]


class Server(NamedTuple):
    dialect: str
    connect: Any


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def server(request):
    start = databases.postgres if request.param == "postgres" else databases.mariadb
    with start() as connect:
        with connect() as connection:
            run(connection, TABLES)
            run(connection, REFUND[request.param])
        yield Server(request.param, connect)


def in_read_only_transaction(connection, text):
    """Says "ran", "refused" for a text that would write, or "invalid"."""
    run(connection, "START TRANSACTION READ ONLY")
    try:
        run(connection, text)
    except psycopg.Error as error:
        return "refused" if error.sqlstate == "25006" else "invalid"
    except pymysql.Error as error:
        return "refused" if error.args[0] == 1792 else "invalid"
    finally:
        run(connection, "ROLLBACK")
    return "ran"


def test_whatever_is_called_a_read_runs_in_a_read_only_transaction(server):
    with server.connect() as connection:
        # MariaDB commits before a change of schema, so the next transaction must be read-only too.
        prefix = "CHARACTERISTICS AS " if server.dialect == "postgres" else ""
        run(connection, f"SET SESSION {prefix}TRANSACTION READ ONLY")
        outcomes = {text: in_read_only_transaction(connection, text) for text in TEXTS}
    for dialect in (server.dialect, None):
        reads = [text for text in TEXTS if classify(text, dialect).kind in ("read", "volatile")]
        assert [text for text in reads if outcomes[text] == "refused"] == []
        assert sum(outcomes[text] == "ran" for text in reads) > 50
    assert list(outcomes.values()).count("refused") > 150


def is_in_transaction(connection):
    if isinstance(connection, psycopg.Connection):
        return connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
    return run(connection, "SELECT @@in_transaction") == [(1,)]


def test_the_server_agrees_on_what_opens_and_ends_a_transaction(server):
    texts = [
        *("BEGIN", "begin work;", "START TRANSACTION READ ONLY", "/* now */ BEGIN; SELECT 1"),
        *("COMMIT", "ROLLBACK WORK", "COMMIT AND NO CHAIN", "BEGIN; SELECT 1; COMMIT"),
        *("COMMIT; BEGIN", "SELECT '; BEGIN'", "SELECT 1 -- ; COMMIT"),
        "BEGIN; COMMIT AND CHAIN",
        "BEGIN; SAVEPOINT a; ROLLBACK TO a",
        *(("END", "ABORT") if server.dialect == "postgres" else ()),
    ]
    with server.connect() as connection:
        for was_open, text in itertools.product((False, True), texts):
            run(connection, "BEGIN" if was_open else "SELECT 1")
            run(connection, text)
            change = change_of(text, server.dialect)
            expected = (was_open or change.begins) and not change.ends
            assert is_in_transaction(connection) == expected, text
            run(connection, "ROLLBACK")


def test_two_conversations_of_one_user_each_see_their_own_connection(server):
    cache = Cache()
    cache.declare("sql", ttl=60, read_if={"sql": "query", "dialect": server.dialect})

    def ask(connection, query):
        with cache.session(tenant="acme", user="ann"):
            return cache.call("sql", {"query": query}, lambda: run(connection, query))

    with server.connect() as one, server.connect() as other:
        run(one, "CREATE SCHEMA staging; CREATE TABLE staging.u AS SELECT 9 AS c")
        for query in ("BEGIN", "UPDATE u SET c = 0"):
            ask(one, query)
        assert [ask(each, "SELECT c FROM u") for each in (one, other)] == [[(0,)], [(3,)]]
        ask(one, "ROLLBACK")
        assert [ask(each, "SELECT c FROM u") for each in (one, other)] == [[(3,)], [(3,)]]
        assert cache.ledger.total.hits == 1
        ask(one, "USE staging" if server.dialect == "mysql" else "SET search_path TO staging")
        assert [ask(each, "SELECT c FROM u") for each in (one, other)] == [[(9,)], [(3,)]]
