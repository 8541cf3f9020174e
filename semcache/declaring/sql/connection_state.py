"""Finding the statements in a SQL text that change the state of its connection.

These must be found even in text that is too long to parse, or that the parser refuses. So this
module only blanks strings and comments, and looks at the first words of each statement.
"""

import re
from typing import NamedTuple


class ConnectionChange(NamedTuple):
    """What a SQL text does to the state of its connection."""

    setting: bool = False  # it changes what later statements mean, as USE and SET do
    begins: bool = False  # it begins a transaction
    saves: bool = False  # it sets a savepoint, which in SQLite begins one if none is open
    ends: bool = False  # if all of it runs, it ends the transaction, unless that is nested
    # In T-SQL each BEGIN TRAN adds a level, each COMMIT removes one, and ROLLBACK removes all.
    # A ROLLBACK beside either may be in a branch that doesn't run, so there it removes none.
    levels_added: int = 0
    commits: int = 0


# The dialects in which a backslash in a string is an ordinary character.
_NO_BACKSLASH_ESCAPES = ("duckdb", "oracle", "postgres", "sqlite", "trino", "tsql")

_COMMENTS_AND_NAMES = r"""
    --[^\n]* | ^\#[^\n]* | \#[ ][^\n]*
    | /\*M?!\d* | \*/                   # only the marks, since MySQL runs what is between them
    | /\*.*?(?:\*/|\Z)
    | (?<!\w)(?P<tag>\$(?:[a-z_]\w*)?\$).*?(?:(?P=tag)|\Z)
    | "[^"]*"? | `[^`]*`?
"""
_FLAGS = re.VERBOSE | re.DOTALL | re.MULTILINE | re.IGNORECASE
_ESCAPED_STRING = r"'(?:[^'\\]|\\.)*+'?"
_WITH_ESCAPES = re.compile(rf"{_COMMENTS_AND_NAMES} | {_ESCAPED_STRING}", _FLAGS)
_WITHOUT_ESCAPES = re.compile(rf"{_COMMENTS_AND_NAMES} | \be{_ESCAPED_STRING} | '[^']*'?", _FLAGS)

# Where one statement ends and another starts. Snowflake chains statements with ->>.
# Without a dialect, the text may also be T-SQL.
_BOUNDARIES = r"""; | ->>[ ](?=set[ ]) | (?<![^ ])(?=
    (?:begin|start)[ ](?:distributed[ ])?tran(?:saction)?\b | use[ ](?!index\b|key\b|hint\b)
)"""
_BOUNDARY = re.compile(_BOUNDARIES, re.VERBOSE)
# T-SQL needs no semicolon, and reserves the words that start a statement.
_TSQL_BOUNDARY = re.compile(
    rf"{_BOUNDARIES} | (?<![^ ])(?=(?:commit|rollback|create)\b | set[ ]\w+[ ][\w?])", re.VERBOSE
)
_SETTING = re.compile(
    r"""(?:attach|deallocate|declare|detach|discard|prepare|reset|revert|set|setuser|unset|use)\b
    | alter[ ]session\b | exec(?:ute)?[ ]as\b | \\c(?:onnect)?\b
    | pragma[ ](?:\w+\.)?(?!table_|index_|foreign_key_|\w+_check\b)\w+[ ]?[=(]
    | create[ ](?:or[ ]replace[ ])?(?:(?:global|local|private)[ ])?(?:temp|temporary|volatile)\b
    | create[ ](?:table|view)[ ](?:if[ ]not[ ]exists[ ])?(?:\#|(?:pg_)?temp\.)
    | .*\bset_config[ ]?\(
    """,
    re.VERBOSE,
)
_BEGIN = re.compile(
    r"""begin(?:$|[ ](?:deferred|distributed|exclusive|immediate|isolation|name|read|tran
        |transaction|work|concurrent|deferrable)\b)
    | start[ ]transaction\b | xa[ ](?:begin|start)\b""",
    re.VERBOSE,
)
_ONLY_IN_TSQL = re.compile(r"begin (?:distributed|tran)\b")
_END = re.compile(r"(?:xa )?(?:commit|rollback|abort)\b")
# These look like an end, but leave the transaction open.
# In T-SQL, a name after ROLLBACK may be a savepoint's.
_NO_END = re.compile(r".* (?:to|and chain|prepared)\b|rollback tran(?:saction)? \S+$")
_END_AS_COMMIT = re.compile(r"end(?: transaction| work)?")
_BLOCK = re.compile(r"\bbegin\b")
# The statements above in forms that prose, such as a search for "how to use git", doesn't take.
_SURELY_SQL = re.compile(
    r"""use[ ](?:(?:catalog|database|role|schema|warehouse)[ ])?\S+$
    | set[ ](?:(?:local|session)[ ])?(?:\S+[ ]?=|(?:names|role|schema|time[ ]zone|\w+_\w+)[ ])
    | create[ ]temp(?:orary)?[ ](?:table|view)[ ]\S+[ ]?(?:\(|as[ ])
    | attach[ ]database[ ]\? | alter[ ]session[ ]set[ ] | pragma[ ]\w+[ ]?= | savepoint[ ]\S+$
    | (?:begin|start)(?:[ ](?:deferred|exclusive|immediate|tran|transaction|work))*
        (?:$|[ ]isolation[ ]level[ ]|[ ]read[ ](?:only|write)$)
    | (?:commit|rollback|end|abort)(?:[ ](?:tran|transaction|work))?$""",
    re.VERBOSE,
)
_SEMICOLON = re.compile(";")
_NONE_IS_OPEN = re.compile(r"no transaction is active|no corresponding BEGIN", re.IGNORECASE)


def change_of(text: str, dialect: str | None) -> ConnectionChange:
    """Return what a SQL text does to its connection.

    If the text can be read in two ways, a change counts when either reading has it, but the end of
    a transaction only when both do.
    """
    changes = [_change(statements, dialect) for statements in _readings(text, dialect)]
    return ConnectionChange(
        setting=any(change.setting for change in changes),
        begins=any(change.begins for change in changes),
        saves=any(change.saves for change in changes),
        ends=all(change.ends for change in changes),
        levels_added=max(change.levels_added for change in changes),
        commits=min(change.commits for change in changes),
    )


def change_if_sql(text: str) -> ConnectionChange:
    """Like `change_of`, but for a text that may be prose: only unmistakable SQL counts."""
    statements = _statements(_WITH_ESCAPES.sub(_blank, text), _SEMICOLON)
    return _change([statement for statement in statements if _SURELY_SQL.match(statement)])


def says_none_is_open(error: str) -> bool:
    """Return True if COMMIT or ROLLBACK failed only because there was nothing to end."""
    return bool(_NONE_IS_OPEN.search(error))


def _change(statements: list[str], dialect: str | None = None) -> ConnectionChange:
    """Sum up statements, which are in lower case with strings and comments blanked."""
    begins = saves = ends = False
    levels_added = commits = 0
    has_block = False  # as in a trigger's body, whose END commits nothing
    for statement in statements:
        if _BEGIN.match(statement):
            begins, ends = True, False
            # In T-SQL a bare BEGIN opens a block, not a transaction.
            if (dialect == "tsql" and statement != "begin") or _ONLY_IN_TSQL.match(statement):
                levels_added += 1
        elif statement.startswith("savepoint "):
            saves, ends = True, False
        elif _END.match(statement):
            if not _NO_END.match(statement):
                ends = True
                commits += statement.startswith("commit")
        elif _END_AS_COMMIT.fullmatch(statement):
            ends = ends or not has_block
        elif _BLOCK.search(statement):
            has_block = True
    return ConnectionChange(
        setting=any(map(_SETTING.match, statements)),
        begins=begins,
        saves=saves,
        ends=ends,
        levels_added=levels_added,
        commits=commits,
    )


def _readings(text: str, dialect: str | None) -> list[list[str]]:
    """Split a text into statements, once for each way in which a server might read it.

    With no dialect, a backslash may or may not escape a quote.
    """
    patterns = [_WITHOUT_ESCAPES if dialect in _NO_BACKSLASH_ESCAPES else _WITH_ESCAPES]
    if not dialect and "\\" in text:
        patterns.append(_WITHOUT_ESCAPES)
    boundary = _TSQL_BOUNDARY if dialect == "tsql" else _BOUNDARY
    return [_statements(pattern.sub(_blank, text), boundary) for pattern in patterns]


def _blank(found: re.Match[str]) -> str:
    """Replace a comment with a space, and a string or quoted name with a question mark."""
    return " " if found[0][0] in "-#/*" else " ? "


def _statements(text: str, boundary: re.Pattern[str]) -> list[str]:
    words = " ".join(text.removeprefix("\ufeff").lower().split())
    return [statement.strip() for statement in boundary.split(words)]
