"""Telling what a SQL text does. Only what is known to be harmless is a read."""

import functools
import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from semcache.declaring import sql_words as words
from semcache.errors import ConfigError
from semcache.support.validation import suggestion

MAX_LENGTH = 20_000  # characters; longer text is a write
_NODES_PER_TOKEN = 20  # the parser would otherwise backtrack without bound

Kind = Literal["read", "volatile", "write", "setting"]
_KINDS: tuple[Kind, ...] = ("read", "volatile", "write", "setting")  # the later one prevails


class Statement(NamedTuple):
    """A "volatile" one changes nothing but can't be stored. A "setting" changes later ones."""

    kind: Kind
    tables: tuple[str, ...] | None = None  # bare names in lower case, or None for any


_UNKNOWN = Statement("write")

_EXECUTABLE_COMMENT = re.compile(r"/\*M?!", re.IGNORECASE)  # MySQL runs what it holds
# Servers disagree on where such a string or comment ends.
_NEEDS_DIALECT = re.compile(r"""\\['"]|--[^\s-]|/\*(?:(?!\*/).)*/\*""", re.DOTALL)
_EXPLAIN_OPTIONS = re.compile(r"(?:\s*(?:\([\w\s,]*\)|analy[sz]e\b|verbose\b|query\s+plan\b))*")
_CLOCK_TEXT = re.compile(r"[\W\d]*(now|today|tomorrow|yesterday|subsec(ond)?)\b.{0,30}")
_LIVE_TABLE = re.compile(
    r"(performance_schema|sys|system)\..*|information_schema\.(processlist|innodb_.*|.*_status)"
    r"|information_schema\..*_variables|.*\.(pg_stat.*|pg_locks|pg_settings|g?v\$.*)"
)
_CATALOG = re.compile(r"(information_schema|mysql|pg_catalog)\..*|.*\.(pg_|sqlite_|pragma_).*")

_parsing = ContextVar("semcache.parsing_sql", default=False)


def check_dialect(dialect: str | None) -> None:
    try:
        from sqlglot.dialects.dialect import Dialect, Dialects
    except ModuleNotFoundError:
        raise ConfigError(
            "reading SQL needs sqlglot, from semcache's 'sql' extra; "
            'in a clone of semcache, run: pip install ".[sql]"'
        ) from None
    try:
        Dialect.get_or_raise(dialect)
    except ValueError:
        known = [known.value for known in Dialects if known.value]
        raise ConfigError(
            f"unknown SQL dialect {dialect!r:.60}{suggestion(str(dialect), known)}"
        ) from None


def classify(text: object, dialect: str | None = None) -> Statement:
    """Never raises: whatever can't be understood is a write to any table."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        return _UNKNOWN
    return _remembered(text, dialect or None)


@functools.lru_cache(maxsize=4096)
def _remembered(text: str, dialect: str | None) -> Statement:
    logging.getLogger("sqlglot").addFilter(_is_not_ours)
    outer = _parsing.set(True)
    try:
        return _classify(text, dialect)
    except Exception:  # sqlglot raises more than its own errors, RecursionError among them
        return _UNKNOWN
    finally:
        _parsing.reset(outer)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _parsing.get()  # sqlglot's warnings quote the text


def _classify(text: str, dialect: str | None) -> Statement:
    from sqlglot.dialects.dialect import Dialect

    if _EXECUTABLE_COMMENT.search(text) or (not dialect and _NEEDS_DIALECT.search(text)):
        return _UNKNOWN
    reader = Dialect.get_or_raise(dialect)
    pieces: list[list[Any]] = [[]]
    for token in reader.tokenize(text):
        if token.token_type.name == "SEMICOLON":
            pieces.append([])
        else:
            pieces[-1].append(token)
    found = [_statement(tokens, text, reader, dialect) for tokens in pieces if tokens]
    return found[0] if len(found) == 1 else _joined(Statement("write", ()), *found)


def _joined(*parts: Statement) -> Statement:
    kind = max((part.kind for part in parts), key=_KINDS.index)
    if any(part.tables is None for part in parts):
        return Statement(kind)
    return Statement(
        kind, tuple(sorted({name for part in parts for name in part.tables or ()})) or None
    )


def _statement(tokens: list[Any], text: str, reader: Any, dialect: str | None) -> Statement:
    said = [token.text.lower() for token in tokens]
    if said[0] == "pragma" and said[3 if said[2:3] == ["."] else 1] in words.DESCRIBING_PRAGMAS:
        return Statement("read")
    if said[0] in words.SETTINGS or said[:2] == ["alter", "session"]:
        return Statement("setting")
    if said[0] == "create" and {"temp", "temporary"}.intersection(said[1:4]):
        return Statement("setting")
    if said[0] == "show":
        return _show(" ".join(said[1:]))
    parser = reader.parser(max_nodes=_NODES_PER_TOKEN * (len(tokens) + 100))
    (tree,) = parser.parse(tokens, text)
    if tree.key == "command" and said[0] == "explain":  # which most dialects leave as text
        rest = tokens[1].text
        options = _EXPLAIN_OPTIONS.match(rest.lower())
        assert options  # it matches nothing at worst
        timed = Statement("volatile" if "analy" in options[0] else "read", ())
        return _joined(timed, _classify(rest[options.end() :], dialect))
    return _joined(*_effects(tree), *_word_effects(tokens, said, tree, parser))


def _show(what: str) -> Statement:
    if "(" in what:  # its WHERE may call anything
        return _UNKNOWN
    subject = re.sub(r"^((all|extended|full|terse)\s+)*", "", what).split()[0]
    return Statement("read" if subject in words.SHOWN and "@" not in what else "volatile")


def _effects(tree: Any) -> Iterator[Statement]:
    """What each part of a parsed statement does."""
    from sqlglot import exp

    changes = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
    if isinstance(tree, exp.Describe):
        if str(tree.args.get("style")).upper() == "ANALYZE":
            yield Statement("volatile", ())
        if not isinstance(tree.this, (exp.Table, exp.Query, *changes)):
            yield _UNKNOWN
    elif not isinstance(tree, (exp.Query, exp.Values, *changes)):
        yield _UNKNOWN  # a change of schema can reach tables that it doesn't name
    yield Statement("read", ())
    for node in tree.walk():
        if isinstance(node, exp.Table):
            yield _table(node)
        elif isinstance(node, (*changes, exp.Lock)):
            yield Statement("write", ())
        elif isinstance(node, exp.Into):
            is_local = node.args.get("temporary") or node.find(exp.Parameter)
            yield Statement("setting") if is_local else _UNKNOWN
        elif isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Parameter):
            yield Statement("setting")
        elif isinstance(node, exp.Command | exp.DDL | exp.NextValueFor | exp.WithTableHint):
            yield _UNKNOWN
        elif isinstance(node, exp.SessionParameter | exp.TableSample) or (
            isinstance(node, exp.Parameter) and not node.name.isdigit()  # $1 is an argument
        ):
            yield Statement("volatile", ())
        elif isinstance(node, exp.In) and node.args.get("field"):  # SQLite's `x IN table`
            yield Statement("read")


def _table(table: Any) -> Statement:
    if table.this is None or table.this.key != "identifier":  # a function, judged by its name
        return Statement("read")
    name = table.name.lower()
    if _LIVE_TABLE.fullmatch(full := f"{table.db.lower()}.{name}"):
        return Statement("volatile")
    if _CATALOG.fullmatch(full) or "*" in name:
        return Statement("read")
    return Statement("read", () if _is_cte(table) else (name,))


def _is_cte(table: Any) -> bool:
    """Whether a CTE of this name is in sight. Within its own body, the name may be a table's."""
    if table.db or table.parent.key not in ("from", "join"):
        return False
    node = table
    while (parent := node.parent) is not None:
        if parent.key == "with":
            visible = parent.expressions[: node.index + bool(parent.args.get("recursive"))]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        for cte in visible:
            name = cte.args["alias"].this
            if (name.name, name.quoted) == (table.name, table.this.quoted):
                return True
        node = parent
    return False


def _word_effects(
    tokens: list[Any], said: list[str], tree: Any, parser: Any
) -> Iterator[Statement]:
    """Functions go by the name that was written, which the tree doesn't keep."""
    from sqlglot import exp

    unknown = {node.name.lower() for node in tree.find_all(exp.Anonymous, exp.AnonymousAggFunc)}
    if not unknown <= set(said):
        yield _UNKNOWN
    kinds = [token.token_type.name for token in tokens] + [""]
    for at, word in enumerate(said):
        if kinds[at].endswith("STRING"):
            if _CLOCK_TEXT.fullmatch(word):
                yield Statement("volatile", ())
        elif kinds[at + 1] == "L_PAREN" and (
            word in unknown
            or word.upper() in parser.FUNCTIONS
            or word.upper() in parser.FUNCTION_PARSERS
        ):
            is_own = kinds[at - 1] == "DOT" and said[at - 2] != "pg_catalog"
            yield _UNKNOWN if is_own else _function(word, kinds, at + 1)
        elif word == "nextval":
            yield _UNKNOWN
        elif _is_volatile_word(word, kinds[at] == "IDENTIFIER", parser.dialect):
            yield Statement("volatile", ())


def _is_volatile_word(word: str, quoted: bool, dialect: Any) -> bool:
    if quoted:
        return word == "now"  # which SQLite takes for text
    return word in words.VOLATILE_WORDS or (word == "user" and dialect not in ("mysql", "sqlite"))


def _function(name: str, kinds: list[str], opening: int) -> Statement:
    if name == "set_config" or (name == "last_insert_id" and _arguments(kinds, opening)):
        return Statement("setting")
    if name in words.VOLATILE or (
        name in words.CLOCK_BELOW and _arguments(kinds, opening) < words.CLOCK_BELOW[name]
    ):
        return Statement("volatile", ())
    if name.removeprefix("pragma_") in words.DESCRIBING_PRAGMAS:
        return Statement("read")
    return Statement("read", ()) if name in words.HARMLESS else _UNKNOWN


def _arguments(kinds: list[str], opening: int) -> int:
    """How many a call has: none, one, or 2 for more."""
    depth = 0
    for at in range(opening, len(kinds)):
        depth += (kinds[at] == "L_PAREN") - (kinds[at] == "R_PAREN")
        if depth == 0:
            return int(at > opening + 1)
        if depth == 1 and kinds[at] == "COMMA":
            break
    return 2
