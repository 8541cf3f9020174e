import itertools
import logging
import sqlite3
import subprocess
import sys

import pytest
import sqlglot

from semcache import ConfigError
from semcache.declaring.sql import statements as sql
from semcache.declaring.sql.connection_state import change_of
from semcache.declaring.sql.statements import check_dialect, classify

DIALECTS = [None, "mysql", "postgres", "sqlite"]

EVERYWHERE = {
    "read": [
        "SELECT 1",
        "select a, count(*) from t group by a having max(b) > (1 + 2) order by 2 desc limit 3;",
        "SELECT a FROM t; -- done",
        "SELECT 'DROP TABLE t; now()' /* DELETE */ FROM t",
        "(SELECT a FROM t) UNION (SELECT a FROM u)",
        "WITH c(x) AS (SELECT a FROM t) SELECT x FROM c WHERE NOT EXISTS (SELECT 1) OR (x IN (1))",
        "SELECT CAST(a AS DECIMAL(9, 2)), CAST(a AS CHAR(3)), rank() OVER (ORDER BY a) FROM t",
        "SELECT CASE (a) WHEN (1) THEN (2) ELSE (3) END, date(created) FROM t JOIN u USING (a)",
        "SELECT a FROM t WHERE b = ? AND c = :c",
        "SHOW TABLES",
        "SELECT column_name FROM information_schema.columns",
        "SELECT tablename FROM pg_catalog.pg_tables",
        "SELECT open, close, t.call, 1 AS go FROM t",
        "show full columns from t",
        "SHOW CREATE TABLE t",
        "DESCRIBE t",
        "EXPLAIN SELECT a FROM t",
    ],
    "volatile": [
        "SELECT now()",
        "SELECT NOW /* gap */ ()",
        "SELECT a FROM t ORDER BY random()",
        "SELECT a FROM t WHERE b IN (SELECT b FROM u WHERE c > CURRENT_DATE)",
        "SELECT current_user",
        "SELECT date('now', '-1 day')",
        "SELECT unix_timestamp()",
        "SELECT last_insert_id()",
        "SELECT * FROM information_schema.processlist",
        "SELECT * FROM pg_stat_activity",
        "SHOW FULL PROCESSLIST",
        "SHOW GLOBAL STATUS",
        "SHOW search_path",
        "SHOW CREATE USER ann",
        "SHOW TABLE STATUS",
        "SHOW TABLES WHERE name = current_user",
        "SELECT active FROM pg_replication_slots",
        "SELECT * FROM mysql.slow_log",
        "SELECT * FROM information_schema.events",
        "SELECT * FROM t WHERE created > '9:00 AM today'",
        "EXPLAIN ANALYZE SELECT a FROM t",
    ],
    "write": [
        "INSERT INTO t VALUES (now())",
        "UPDATE t SET a = 1",
        "/* SELECT */ DELETE FROM t",
        "REPLACE INTO t VALUES (1)",
        "DROP TABLE t",
        "CREATE TABLE u AS SELECT * FROM t",
        "CALL p()",
        "PRAGMA optimize",
        "INSERT INTO t (a) VALUES ('x; USE shop; set a = 1')",
        "UPDATE t USE INDEX (i)\nSET a = 1",
        "COMMIT",
        "SELECT 1; SELECT 2",
        "SELECT 1; DROP TABLE t",
        "SHOW TABLES; DROP TABLE t",
        "EXPLAIN SELECT 1; DROP TABLE t",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "WITH c AS (SELECT 1) INSERT INTO t SELECT * FROM c",
        "SELECT * INTO u FROM t",
        "SELECT * FROM t INTO OUTFILE '/tmp/t'",
        "SELECT * FROM t FOR UPDATE",
        "SELECT * FROM (SELECT * FROM t FOR SHARE) AS s",
        "EXPLAIN ANALYZE DELETE FROM t",
        "EXPLAIN (ANALYZE, BUFFERS) UPDATE t SET a = 1",
        "EXPLAIN ANALYZE SELECT refund(1)",
        "SELECT refund(1)",
        "SELECT now(), refund(1)",
        'SELECT "refund"(1)',
        "SELECT * FROM refund(1)",
        "SELECT shop.lower(a) FROM t",
        "SELECT transform(a, b) FROM t",  # a name that sqlglot knows from another server
        "SELECT nextval('s')",
        "SELECT get_lock('a', 1)",
        "SHOW TABLES WHERE refund(1)",
        "SELECT 1 /*! , refund(1) */",
        "SELECT 1 /*M!100100 INTO OUTFILE 'x' */",
        "SELECT 'unclosed",
        "hello",
        "hello world",
        "",
        ";",
    ],
    "setting": [
        "USE shop",
        "SET search_path TO shop",
        "SET @a = 1",
        "RESET ALL",
        "PRAGMA foreign_keys = ON",
        "PRAGMA foreign_keys(1)",
        "PRAGMA journal_mode = table_info",
        "ATTACH 'other.db' AS other",
        "CREATE TEMPORARY TABLE t (a INT)",
        "SELECT set_config('search_path', 'shop', false)",
        "SELECT 1; USE shop",
        "SELECT 1\nUSE shop",
        "/* first */ use `shop`",
        "/*!40101 SET NAMES utf8 */",
        "SET ROLE admin; not SQL at all (",
        "SET ROLE admin;" + " " * sql.MAX_LENGTH,
        "CREATE OR REPLACE TEMP VIEW v AS SELECT 1",
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("kind", EVERYWHERE)
def test_what_holds_in_every_dialect(dialect, kind):
    found = {text: classify(text, dialect).kind for text in EVERYWHERE[kind]}
    assert found == dict.fromkeys(found, kind)


@pytest.mark.parametrize(
    ("dialect", "text", "kind"),
    [
        ("mysql", "SELECT `a` FROM user # note", "read"),
        ("mysql", r"SELECT 'it\'s'", "read"),
        ("mysql", "SELECT @a", "volatile"),
        ("mysql", "SELECT @@sql_mode", "volatile"),
        ("mysql", "SELECT @a := 1", "setting"),
        ("mysql", "SELECT 1 INTO @a", "setting"),
        ("mysql", "SELECT * FROM t LOCK IN SHARE MODE", "write"),
        ("mysql", "SELECT 1--1; DROP TABLE t", "write"),
        ("mysql", "SELECT 1 /* /* */; DROP TABLE t; -- */", "write"),
        ("sqlite", "SELECT 1 /* /* */; DROP TABLE t; -- */", "write"),
        (None, "SELECT 1 /* /* */; DROP TABLE t; -- */", "write"),
        (None, "SELECT 1--1; DROP TABLE t", "write"),
        (None, r"SELECT 'a\'', refund(1) -- '", "write"),
        ("postgres", r"SELECT 'a\'; DROP TABLE t; --'", "write"),
        ("postgres", "SELECT $$; DROP$$, pg_catalog.lower(a) FROM t WHERE b = $1", "read"),
        ("postgres", "SELECT age(a, b) FROM t", "read"),
        ("postgres", "SELECT age(coalesce(a, b)) FROM t", "volatile"),
        ("postgres", "SELECT 'Tomorrow 10:00'::timestamp", "volatile"),
        ("postgres", "SELECT user", "volatile"),
        ("postgres", "SELECT * FROM t TABLESAMPLE SYSTEM (1)", "volatile"),
        ("postgres", "SELECT * INTO TEMP u FROM t", "setting"),
        ("sqlite", "SELECT strftime('%Y', a) FROM t", "read"),
        ("sqlite", "SELECT date()", "volatile"),
        ("sqlite", "SELECT strftime('%s')", "volatile"),
        ("sqlite", 'SELECT date("now")', "volatile"),
        ("sqlite", "PRAGMA main.table_info(t)", "read"),
        ("sqlite", "SELECT name FROM pragma_table_info('t')", "read"),
        ("sqlite", "EXPLAIN QUERY PLAN SELECT a FROM t", "read"),
        ("oracle", "SELECT s.NEXTVAL FROM dual", "write"),
        ("tsql", "SELECT NEXT VALUE FOR s", "write"),
        ("tsql", "SELECT 1 SET ROWCOUNT 1", "setting"),
        ("tsql", "CREATE TABLE #t (a INT)", "setting"),
        ("tsql", "SELECT * FROM sys.dm_exec_requests", "volatile"),
        ("tsql", "SELECT name FROM sys.tables", "read"),
        ("postgres", "SELECT a ->> 'b' FROM t", "read"),
        ("snowflake", "SELECT * FROM t AT(OFFSET => -60)", "volatile"),
        ("snowflake", "SELECT * FROM snowflake.account_usage.query_history", "volatile"),
        ("snowflake", "SELECT * FROM @stage/file", "volatile"),
        ("snowflake", "DESCRIBE WAREHOUSE reporting", "volatile"),
        ("snowflake", "DESCRIBE TABLE t", "read"),
        ("bigquery", "SELECT state FROM `region-us`.INFORMATION_SCHEMA.JOBS", "volatile"),
        ("bigquery", "SELECT * FROM shop.INFORMATION_SCHEMA.COLUMNS", "read"),
        ("databricks", "DESCRIBE HISTORY t", "volatile"),
        ("duckdb", "SELECT * FROM 'orders.csv'", "volatile"),
        ("redshift", "SELECT * FROM stv_recents", "volatile"),
    ],
)
def test_what_depends_on_the_dialect(dialect, text, kind):
    assert classify(text, dialect).kind == kind


@pytest.mark.parametrize("dialect", DIALECTS)
def test_tables(dialect):
    expected = {
        "SELECT * FROM shop.Orders AS o JOIN items ON 1 WHERE a IN (SELECT a FROM b)": (
            "b items orders"
        ),
        "DESCRIBE orders": "orders",
        "WITH c AS (SELECT * FROM t), d AS (SELECT * FROM c) SELECT * FROM d": "t",
        "WITH t AS (SELECT * FROM t) SELECT * FROM t": "t",
        "WITH t AS (SELECT * FROM u) SELECT * FROM shop.t": "t u",
        "SELECT * FROM (WITH t AS (SELECT * FROM u) SELECT * FROM t) AS s, t": "t u",
        "WITH RECURSIVE c AS (SELECT a FROM t UNION SELECT a FROM c) SELECT * FROM c": "t",
        "WITH t AS (SELECT * FROM u) DELETE FROM t": "t u",
        "WITH c AS (SELECT * FROM u) INSERT INTO t (a) SELECT * FROM c": "t u",
        "WITH c AS (SELECT * FROM u) UPDATE t SET a = (SELECT a FROM c)": "t u",
        "INSERT INTO log (a) VALUES (now())": "log",
        "UPDATE t SET a = 1; DELETE FROM u": "t u",
        "UPDATE t SET a = refund(1)": None,
        "UPDATE t SET a = 1; CALL p()": None,
        "DROP TABLE t CASCADE": None,
        "SHOW TABLES": None,
        "SELECT * FROM sqlite_master": None,
        "SELECT * FROM t, information_schema.columns": None,
        "SELECT * FROM t WHERE a IN u": None,
        'SELECT * FROM "shop.t"' if dialect != "mysql" else "SELECT * FROM `shop.t`": None,
    }
    found = {text: classify(text, dialect).tables for text in expected}
    assert found == {text: names and tuple(names.split()) for text, names in expected.items()}


@pytest.mark.parametrize("dialect", [*DIALECTS, "tsql", "snowflake"])
def test_a_modifier_never_hides_the_table(dialect):
    for text in (
        "UPDATE LOW_PRIORITY orders SET a = 1",
        "UPDATE IGNORE orders SET a = 1",
        "UPDATE ONLY orders SET a = 1",
        "UPDATE OR REPLACE orders SET a = 1",
        "DELETE FROM ONLY orders",
        "DELETE QUICK FROM orders",
        "INSERT DELAYED orders VALUES (1)",
        "SELECT a FROM ONLY orders",
        "DELETE FROM drafts OUTPUT deleted.* INTO orders",
        "INSERT INTO drafts OUTPUT inserted.a INTO orders VALUES (1)",
    ):
        tables = classify(text, dialect).tables
        assert tables is None or "orders" in tables, text


@pytest.mark.parametrize("dialect", [None, "tsql", "snowflake"])
def test_a_statement_chained_without_a_semicolon_is_not_lost(dialect):
    firsts = "SELECT 1|SELECT * FROM t|SHOW TABLES|DESCRIBE t|PRAGMA table_info(t)|DELETE FROM t"
    seconds = "DELETE FROM o|DELETE o|TRUNCATE o|EXEC (@x)|COMMIT|SHUTDOWN|SELECT * INTO o FROM t"
    for parts in itertools.product(firsts.split("|"), ["\n", " ->> "], seconds.split("|")):
        assert classify("".join(parts), dialect) == ("write", None), parts


@pytest.mark.parametrize(
    ("dialect", "text", "step"),
    [
        (None, "begin", "begin"),
        (None, "-- it's time\nBEGIN IMMEDIATE;", "begin"),
        ("mysql", "# it's time\nSTART TRANSACTION READ ONLY", "begin"),
        ("postgres", "BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET a = '; COMMIT'", "begin"),
        ("postgres", "COMMIT; BEGIN", "begin"),
        ("postgres", r"BEGIN; SELECT 'C:\'; COMMIT", "end"),
        ("mysql", r"BEGIN; SELECT 'it\'s'; COMMIT", "end"),
        (None, r"BEGIN; SELECT 'it\'s'; COMMIT", "begin"),
        ("sqlite", "BEGIN; CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; END", "begin"),
        ("sqlite", "SAVEPOINT a", "savepoint"),
        ("sqlite", "END TRANSACTION", "end"),
        ("tsql", "DELETE FROM t BEGIN TRAN", "begin"),
        ("tsql", "BEGIN TRAN DELETE FROM t COMMIT", "end"),
        ("tsql", "ROLLBACK TRAN a", None),
        ("tsql", "BEGIN DELETE FROM t END", None),
        ("postgres", "ROLLBACK", "end"),
        ("postgres", "ROLLBACK TO SAVEPOINT a", None),
        ("postgres", "COMMIT AND CHAIN", None),
        ("postgres", "DO $$ BEGIN PERFORM 1; COMMIT; END $$", None),
    ],
)
def test_what_a_text_does_to_the_transaction(dialect, text, step):
    change = change_of(text, dialect)
    found = {"end": change.ends, "begin": change.begins, "savepoint": change.saves, None: True}
    assert next(name for name in found if found[name]) == step


def test_sqlite_agrees_that_the_reads_only_read():
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE t (a, b, created); CREATE TABLE u (a, b, c)")
    database.execute("PRAGMA query_only = ON")
    refused = []
    for text in [text for texts in EVERYWHERE.values() for text in texts]:
        try:
            database.executescript(text)
        except sqlite3.Error as error:
            if "readonly" in str(error):
                refused.append(text)
    assert len(refused) > 5
    assert {classify(text, "sqlite").kind for text in refused} <= {"write", "setting"}


@pytest.mark.parametrize(
    "text",
    [
        None,
        b"SELECT 1",
        ["SELECT 1"],
        "SELECT 1" + " " * sql.MAX_LENGTH,
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
        "SELECT " + "ARRAY[" * 40 + "1" + "]" * 39,
        "SELECT * FROM t" + " JOIN t" * 60 + " (",
    ],
    ids=range(7),
)
def test_what_is_odd_or_too_costly_is_a_write(text):
    assert classify(text, "postgres") == ("write", None)


def test_a_statement_is_parsed_once(monkeypatch):
    first = classify("SELECT once FROM t", "mysql")
    monkeypatch.setattr(sql, "_classify", None)
    assert classify("SELECT once FROM t", "mysql") == first == ("read", ("t",))


def test_the_text_stays_out_of_the_log_but_the_users_own_sqlglot_still_logs(caplog):
    with caplog.at_level(logging.DEBUG):
        classify("VACUUM secret", "postgres")
        assert not caplog.text
        sqlglot.parse_one("VACUUM theirs", read="postgres")
    assert "theirs" in caplog.text


def test_dialects_are_checked(monkeypatch):
    for dialect in DIALECTS:
        check_dialect(dialect)
    with pytest.raises(ConfigError, match=r"'postgresql'.*postgres"):
        check_dialect("postgresql")
    monkeypatch.setitem(sys.modules, "sqlglot.dialects.dialect", None)
    with pytest.raises(ConfigError, match="'sql' extra"):
        check_dialect("mysql")


def test_sqlglot_is_imported_only_on_use():
    code = "import sys, semcache.declaring.sql.statements; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
