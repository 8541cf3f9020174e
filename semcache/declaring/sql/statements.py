"""Classifying a SQL text as a read or a write, and finding its tables, with sqlglot.

Only what is known to be harmless is a read. A parse is trusted only if it accounts for the whole
text. Any other text is a write to every table.
"""

import functools
import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from semcache.declaring.sql import connection_state, tables, words
from semcache.errors import ConfigError
from semcache.support.validation import suggestion

MAX_LENGTH = 20_000  # characters; longer text is a write
_NODES_PER_TOKEN = 20  # the parser would otherwise backtrack without bound

# A "volatile" statement changes nothing but can't be stored, like `SELECT now()`. A "setting"
# changes what later statements mean, like USE.
Effect = Literal["read", "volatile", "write", "setting"]
_EFFECTS: tuple[Effect, ...] = ("read", "volatile", "write", "setting")  # weakest first


class Statement(NamedTuple):
    """What a SQL text, or one part of it, does and to which tables."""

    kind: Effect
    tables: tuple[str, ...] | None = None  # bare names in lower case, or None for any


_UNKNOWN = Statement("write")  # to any table
_SETTING = Statement("setting")

_EXECUTABLE_COMMENT = re.compile(r"/\*M?!", re.IGNORECASE)  # MySQL runs what it holds
# Servers disagree on where such a string or comment ends.
_NEEDS_DIALECT = re.compile(r"""\\['"]|--[^\s-]|/\*(?:(?!\*/).)*/\*""", re.DOTALL)
_EXPLAIN_OPTIONS = re.compile(r"(?:\s*(?:\([\w\s,]*\)|analy[sz]e\b|verbose\b|query\s+plan\b))*")
# A date such as 'today' or '9:00 AM today': the word comes after a time, or after one word at most.
_CLOCK_TEXT = re.compile(
    r"(\W*[a-z/_]*|.*\d.*)\W*(?<![a-z])(now|today|tomorrow|yesterday|subsec(ond)?)(?![a-z])"
)
_BEFORE_A_NAME = ("ALIAS", "COMMA", "L_PAREN", "WITH")  # tokens after which no statement starts
_LONGEST_DATE = 80  # characters in a string that a server may read as a date

_parsing = ContextVar("semcache.parsing_sql", default=False)


def check_dialect(dialect: str | None) -> None:
    """Raise `ConfigError` if sqlglot is not installed or doesn't know this dialect."""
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
    """Return what a SQL text does. Whatever can't be understood is a write to any table.

    This never raises.
    """
    if not isinstance(text, str):
        return _UNKNOWN
    if len(text) > MAX_LENGTH:
        return _SETTING if connection_state.change_of(text, dialect).setting else _UNKNOWN
    return _remembered(text, dialect or None)


@functools.lru_cache(maxsize=4096)
def _remembered(text: str, dialect: str | None) -> Statement:
    if connection_state.change_of(text, dialect).setting:
        return _SETTING
    logging.getLogger("sqlglot").addFilter(_is_not_ours)
    outer = _parsing.set(True)
    try:
        return _classify(text, dialect)
    except Exception:  # sqlglot raises more than its own errors, RecursionError among them
        return _UNKNOWN
    finally:
        _parsing.reset(outer)


def _is_not_ours(record: logging.LogRecord) -> bool:
    """A logging filter that drops sqlglot's warnings about our texts, which quote them."""
    return not _parsing.get()  # sqlglot's warnings quote the text


def _classify(text: str, dialect: str | None) -> Statement:
    """Split a text at semicolons and classify it. Several statements are always a write."""
    from sqlglot.dialects.dialect import Dialect

    if _EXECUTABLE_COMMENT.search(text) or (not dialect and _NEEDS_DIALECT.search(text)):
        return _UNKNOWN
    reader = Dialect.get_or_raise(dialect)
    pieces: list[list[Any]] = [[]]
    for token in reader.tokenize(text):
        if token.token_type.name == "SEMICOLON":
            pieces.append([])
        elif token.text == "->>" and token.token_type.name != "STRING" and reader == "snowflake":
            return _UNKNOWN  # there it chains statements
        else:
            pieces[-1].append(token)
    found = [_statement(tokens, text, reader, dialect) for tokens in pieces if tokens]
    return found[0] if len(found) == 1 else _joined(Statement("write", ()), *found)


def _joined(*parts: Statement) -> Statement:
    """Combine parts into the strongest of their effects, on all of their tables."""
    kind = max((part.kind for part in parts), key=_EFFECTS.index)
    if any(part.tables is None for part in parts):
        return Statement(kind)
    return Statement(
        kind, tuple(sorted({name for part in parts for name in part.tables or ()})) or None
    )


def _statement(tokens: list[Any], text: str, reader: Any, dialect: str | None) -> Statement:
    """Classify one statement from its tokens. `reader` is sqlglot's object for the dialect."""
    said = [token.text.lower() for token in tokens]
    if said[0] == "pragma":
        return _pragma(said)
    if said[0] == "show":
        # Most dialects leave all that follows the first word as one string.
        is_one_string = len(tokens) == 2 and tokens[1].token_type.name == "STRING"
        rest = tokens[1].text if is_one_string else text[tokens[1].start : tokens[-1].end + 1]
        return _show(rest, reader, dialect)
    parser = reader.parser(max_nodes=_NODES_PER_TOKEN * (len(tokens) + 100))
    (tree,) = parser.parse(tokens, text)
    if tree.key == "command" and said[0] == "explain":  # which most dialects leave as text
        rest = tokens[1].text
        options = _EXPLAIN_OPTIONS.match(rest.lower())
        assert options  # it matches nothing at worst
        timed = Statement("volatile" if "analy" in options[0] else "read", ())
        return _joined(timed, _classify(rest[options.end() :], dialect))
    # The parser reads whatever follows a described table as properties, and drops some of it.
    describes_table = tree.key == "describe" and tree.this.key == "table"
    if describes_table and tree.this.parts[-1].meta.get("end") != tokens[-1].end:
        return _UNKNOWN
    found = _joined(*_effects(tree), *_word_effects(tokens, said, tree, parser))
    if found.kind in ("read", "volatile") and _bare_words(tokens) & words.WRITING:
        return _UNKNOWN
    return _UNKNOWN if _swallowed_a_statement(tree, tokens) else found


def _bare_words(tokens: list[Any]) -> set[str]:
    """Return the words that are not quoted, qualified, given as an alias with AS, or called."""
    kinds = ["", *(token.token_type.name for token in tokens), ""]
    return {
        token.text.lower()
        for token, before, kind, after in zip(tokens, kinds, kinds[1:], kinds[2:], strict=False)
        if before not in ("DOT", "ALIAS") and after != "L_PAREN"
        if kind != "IDENTIFIER" and not kind.endswith("STRING")
    }


def _swallowed_a_statement(tree: Any, tokens: list[Any]) -> bool:
    """Return True if the parser took the first word of another statement for an alias or operand.

    It does that where statements follow each other without a semicolon, as they may in T-SQL.
    """
    from sqlglot import exp

    before = {token.start: earlier.token_type.name for earlier, token in pairwise(tokens)}
    for name in tree.find_all(exp.Identifier, exp.Var):
        if name.name.lower() in words.STATEMENTS and not name.args.get("quoted"):
            is_alias = name.arg_key == "alias" or isinstance(name.parent, exp.TableAlias)
            previous = before.get(name.meta.get("start"))
            if previous in (None, "DARROW") or (is_alias and previous not in _BEFORE_A_NAME):
                return True
    return False


def _pragma(said: list[str]) -> Statement:
    """Classify SQLite's PRAGMA, which is a read only if it describes the schema."""
    name, *argument = said[3 if said[2:3] == ["."] else 1 :]
    is_whole = not argument or (len(argument) == 3 and argument[::2] == ["(", ")"])
    return Statement("read") if name in words.DESCRIBING_PRAGMAS and is_whole else _UNKNOWN


def _show(text: str, reader: Any, dialect: str | None) -> Statement:
    """Classify the text after SHOW, which the parser doesn't read in most dialects."""
    tokens = reader.tokenize(text)
    kinds = [token.token_type.name for token in tokens]
    if "WHERE" in kinds:  # the condition may do all that a query's can
        at = tokens[kinds.index("WHERE")].start
        condition = _classify(f"SELECT 1 {text[at:]}", dialect)
        return _joined(_show(text[:at], reader, dialect), condition)
    another_follows = _bare_words(tokens[1:]) & words.STATEMENTS
    if another_follows or {"L_PAREN", "DARROW", "SELECT"}.intersection(kinds):
        return _UNKNOWN
    said = " ".join(token.text.lower() for token in tokens)
    is_status = said.startswith("table status")
    subject = re.sub(r"^((all|create|extended|full|terse) )*", "", said).split()[0]
    return Statement("read" if subject in words.SHOWN and not is_status else "volatile")


def _effects(tree: Any) -> Iterator[Statement]:
    """Yield the effect of each node of a parsed statement."""
    from sqlglot import exp

    changes = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
    time_travel = (exp.Changes, exp.HistoricalData, exp.Version)
    if isinstance(tree, exp.Describe):
        style, subject = (str(tree.args.get(key) or "").upper() for key in ("style", "kind"))
        if style in ("ANALYZE", "HISTORY") or subject not in ("", "TABLE", "VIEW"):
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
            yield _SETTING if is_local else _UNKNOWN
        elif isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Parameter):
            yield _SETTING
        elif isinstance(node, exp.Command | exp.DDL | exp.NextValueFor | exp.WithTableHint) or (
            isinstance(node, exp.Returning) and node.args.get("into")  # T-SQL's OUTPUT INTO
        ):
            yield _UNKNOWN
        elif isinstance(node, (*time_travel, exp.SessionParameter, exp.TableSample)) or (
            isinstance(node, exp.Parameter) and not node.name.isdigit()  # $1 is an argument
        ):
            yield Statement("volatile", ())
        elif isinstance(node, exp.In) and node.args.get("field"):  # SQLite's `x IN table`
            yield Statement("read")


def _table(table: Any) -> Statement:
    """Return the effect of naming a table, which is volatile for one that changes by itself."""
    if table.this is None:
        return Statement("read")
    return Statement("volatile" if tables.is_live(table) else "read", tables.names(table))


def _word_effects(
    tokens: list[Any], said: list[str], tree: Any, parser: Any
) -> Iterator[Statement]:
    """Yield the effects of function calls, keywords and strings such as 'today'.

    These are found in the tokens, because the tree doesn't keep a function's name as it was
    written.
    """
    from sqlglot import exp

    unknown = {node.name.lower() for node in tree.find_all(exp.Anonymous, exp.AnonymousAggFunc)}
    if not unknown <= set(said):
        yield _UNKNOWN
    kinds = [token.token_type.name for token in tokens] + [""]
    for at, word in enumerate(said):
        if kinds[at].endswith("STRING"):
            if len(word) <= _LONGEST_DATE and _CLOCK_TEXT.match(word):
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
    """Return True for a word that reads the clock or the connection, like CURRENT_DATE."""
    if quoted:
        return word == "now"  # which SQLite takes for text
    return word in words.VOLATILE_WORDS or (word == "user" and dialect not in ("mysql", "sqlite"))


def _function(name: str, kinds: list[str], opening: int) -> Statement:
    """Return the effect of calling a function. `opening` is the index of its parenthesis."""
    if name == "set_config" or (name == "last_insert_id" and _arguments(kinds, opening)):
        return _SETTING
    if name in words.VOLATILE or (
        name in words.CLOCK_BELOW and _arguments(kinds, opening) < words.CLOCK_BELOW[name]
    ):
        return Statement("volatile", ())
    if name.removeprefix("pragma_") in words.DESCRIBING_PRAGMAS:
        return Statement("read")
    return Statement("read", ()) if name in words.HARMLESS else _UNKNOWN


def _arguments(kinds: list[str], opening: int) -> int:
    """Count the arguments of a call as 0, 1, or 2 for any more."""
    depth = 0
    for at in range(opening, len(kinds)):
        depth += (kinds[at] == "L_PAREN") - (kinds[at] == "R_PAREN")
        if depth == 0:
            return int(at > opening + 1)
        if depth == 1 and kinds[at] == "COMMA":
            break
    return 2
