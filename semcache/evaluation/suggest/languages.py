"""Recognises an argument that holds a query language, in which one tool can read and write."""

import re
from typing import NamedTuple

from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage

_MAX_READ = 2000  # characters at the start of a statement


class QueryLanguage(NamedTuple):
    """How to recognise a language's statements, and those of them that may write."""

    name: str
    statement: re.Pattern[str]  # matches at the start of one
    # For `read_if`: any statement that may write holds this. SQL has a parser instead.
    write_words: str | None = None


# The first that fits is taken, so those that look like SQL come before it.
_LANGUAGES = (
    QueryLanguage(
        "graphql",
        re.compile(
            r"(?:\s|#[^\n]*+)*+(?:(?:query|mutation|subscription)\b[\w\s]*[({@]|fragment \w+ on "
            r"|\{\s*\w+\s*(?:[({]|:\s*\w+\s*[({]|[\w\s]*\}))"
        ),
        r"\b(mutation|subscription)\b",
    ),
    QueryLanguage(
        "cypher",
        re.compile(
            r"(?is)(?:\s|//[^\n]*+)*+(?:(?:optional\s+match|match|create|merge)\s*(?:\w+\s*=\s*)?\w*\("
            r"|unwind\s+[$\[]|call\s+(?:db|dbms|apoc|gds)\.)"
        ),
        # A procedure may do anything, and an escape may spell any word.
        r"(?i)\b(create|merge|insert|set|delete|remove|drop|alter|rename|foreach|load|call|grant"
        r"|deny|revoke|start|stop|terminate|enable|apoc|rand|randomuuid)\b|\\u"
        r"|(time|date|timestamp)(\.\w+)?\s*\(\s*\)",
    ),
    QueryLanguage(
        "sparql",
        re.compile(
            r"(?is)\s*(?:prefix\s+\w*:|select\s+(?:distinct\s+)?\(?\?|(?:ask|construct)\s*\{"
            r"|(?:insert|delete)\s+(?:data\s*|where\s*)?\{)"
        ),
        r"(?i)\b(insert|delete|load|clear|create|drop|copy|move|add|now|rand|uuid|struuid)\b|\\u",
    ),
    QueryLanguage(
        "sql",
        re.compile(
            r"(?is)\W*(select\b.*\bfrom|with\b.*\bselect|insert\s+into|update\b.*\bset|delete\s+from"
            r"|show|desc(ribe)?|explain|pragma|(create|drop|alter)\s+(table|index|view))\b"
        ),
    ),
)


class Statements(NamedTuple):
    """The argument of a tool that holds statements, and their language."""

    argument: str
    language: QueryLanguage


def statements_of(usage: ToolUsage) -> Statements | None:
    """Find the argument that holds statements in most calls, or is named after its language."""
    for name, values in usage.arguments.items():
        texts = [value[:_MAX_READ] for value in values if isinstance(value, str)]
        for language in _LANGUAGES:
            found = sum(bool(language.statement.match(text)) for text in texts)
            named = language.name in "".join((*names.words(name), *names.words(usage.tool)))
            if found > len(usage.calls) / 2 or (named and found):
                return Statements(name, language)
    return None
