"""Applying `read_if`, which picks out the reads of a tool that also writes.

A call that is in doubt is a write.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from semcache.declaring.sql import connection_state, statements
from semcache.policy import ReadIf

Arguments = Mapping[str, Any]

_USUAL_SQL_ARGUMENTS = ("sql", "sql_query", "statement", "query")


def likely_connection_change(arguments: Arguments) -> connection_state.ConnectionChange | None:
    """Guess whether a write that isn't declared to take SQL changes its connection's state.

    Agents often have one tool for queries, and another for all other statements, including BEGIN.
    """
    for name in _USUAL_SQL_ARGUMENTS:
        text = arguments.get(name)
        if isinstance(text, str) and any(change := connection_state.change_if_sql(text)):
            return change
    return None


class ReadTest:
    """Answers questions about a call by a tool's `read_if`, which is a rule or a function."""

    def __init__(self, rule: ReadIf | Callable[[dict[str, Any]], Any]) -> None:
        self._rule = rule
        if isinstance(rule, ReadIf) and rule.sql:
            statements.check_dialect(rule.dialect)

    def writes(self, arguments: Arguments) -> bool:
        """Return True unless the call is surely a read. If the test raises, it is a write."""
        rule = self._rule
        if statement := self._statement(arguments):
            return statement.kind not in ("read", "volatile")
        try:
            if isinstance(rule, ReadIf):
                value = arguments[rule.argument or ""]
                if rule.not_matches:  # raises if the value is not text
                    return bool(rule.not_matches.search(value))
                return (value.value if isinstance(value, Enum) else value) not in rule.one_of
            verdict = rule(dict(arguments))
            return hasattr(verdict, "__await__") or not verdict
        except Exception:
            return True

    def is_volatile(self, arguments: Arguments) -> bool:
        """Return True for SQL that changes nothing but can't be stored, like `SELECT now()`."""
        statement = self._statement(arguments)
        return statement is not None and statement.kind == "volatile"

    def is_setting(self, arguments: Arguments) -> bool:
        """Return True for SQL that changes what later statements mean, such as USE or SET."""
        statement = self._statement(arguments)
        return statement is not None and statement.kind == "setting"

    def connection_change(self, arguments: Arguments) -> connection_state.ConnectionChange | None:
        """Return what a write does to the state of its connection, or None if nothing."""
        rule = self._rule
        if not isinstance(rule, ReadIf) or not rule.sql:
            return likely_connection_change(arguments)
        if rule.stateless:
            return None
        text = arguments.get(rule.sql)
        # A list of statements, or a library's object around one, may hold a BEGIN too.
        texts = text if isinstance(text, list | tuple) else [text]
        change = connection_state.change_of("\n;".join(map(str, texts)), rule.dialect)
        change = change._replace(setting=change.setting or self.is_setting(arguments))
        return change if any(change) else None

    def tables(self, arguments: Arguments) -> tuple[str, ...] | None:
        """Return the tables that the call's SQL names, or None if it may touch any."""
        return statement.tables if (statement := self._statement(arguments)) else None

    def _statement(self, arguments: Arguments) -> statements.Statement | None:
        """Classify the call's SQL, or return None if the tool isn't declared to take SQL."""
        if isinstance(rule := self._rule, ReadIf) and rule.sql:
            return statements.classify(arguments.get(rule.sql), rule.dialect)
        return None
