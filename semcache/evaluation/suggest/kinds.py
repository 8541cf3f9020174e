"""Guesses whether a tool reads or writes.

To cache a write is the worst mistake, so a tool is a write wherever there is doubt.
"""

import re
from importlib.util import find_spec
from typing import Any, NamedTuple

from semcache.declaring.read_if import ReadTest
from semcache.evaluation.blame import names
from semcache.evaluation.blame.calls import ToolUsage, TracedCall, key_of
from semcache.evaluation.suggest.languages import statements_of
from semcache.policy import ReadIf

# Words in a receipt: a reply that only says that something was done.
_DONE = """ok okay done success successful successfully succeeded acknowledged accepted created
    updated deleted removed added saved sent queued submitted scheduled recorded logged posted
    listed marked stored published moved switched selected waited clicked navigated"""
_RECEIPT = re.compile(rf"(?i)\b({'|'.join(_DONE.split())})\b")
# Last words of an argument that may choose the operation.
_SELECTORS = {"method", "action", "operation", "op", "command", "verb"}
_DISTINCT = 3  # requests that must get one reply before it is taken for a receipt


class KindGuess(NamedTuple):
    """Whether a tool seems to read, and why."""

    reads: bool
    why: str  # shown to the user
    sure: bool = True
    read_if: dict[str, Any] | None = None  # for a tool that both reads and writes


def kind_of(usage: ToolUsage, ignored: list[str]) -> KindGuess:
    """Guess a tool's kind from its name, arguments, results and MCP hints.

    A read must still be borne out by its repeats. Each sign of a write is looked for first, so it
    outweighs `readOnlyHint`.
    """
    name = names.parse(usage.tool)
    hints = next((c.record.annotations for c in usage.calls[::-1] if c.record.annotations), {})
    hint = hints.get("readOnlyHint")
    despite = ", though its server calls it read-only" if hint is True else ""
    if read_if := _condition(usage):
        argument = read_if.get("sql") or read_if["argument"]
        return KindGuess(reads=True, why=f"its argument {argument} says which", read_if=read_if)
    if hint is False or (hint is not True and hints.get("destructiveHint") is True):
        return KindGuess(reads=False, why="its server says that it changes things")
    if name.verb == "write":
        sure = not (hint or names.begins_like_a_read(usage.tool))
        return KindGuess(reads=False, why=f'its name says "{name.word}"{despite}', sure=sure)
    if _selector(usage) or statements_of(usage) or usage.runs_anything:
        return KindGuess(
            reads=False, why=f"an argument seems to choose what it does{despite}", sure=False
        )
    if _gives_receipts(usage):
        sure = not (hint or "read" in name.verb)
        return KindGuess(reads=False, why=f"its results look like receipts{despite}", sure=sure)
    arguments = usage.arguments.keys() - set(ignored)
    if names.is_stateful(usage.tool, arguments):
        why = f"a call may ask a person, move a cursor or use something up{despite}"
        return KindGuess(reads=False, why=why, sure=False)
    if name.verb == "read":
        return KindGuess(reads=True, why=f'its name says "{name.word}"')
    if hint is True and (name.verb != "maybe write" or names.ends_like_a_read(usage.tool)):
        return KindGuess(
            reads=True, why="its server calls it read-only", sure=name.verb == "maybe read"
        )
    if (
        name.verb == "maybe read"
        or (name.verb == "none" and names.is_listing(usage.tool, arguments))
        or (names.could_be_nouns(usage.tool) and all(map(names.is_id, arguments)))
    ):
        if _echoes(usage):
            return KindGuess(
                reads=False,
                why="its name may mean a read, but it returns its arguments",
                sure=False,
            )
        return KindGuess(
            reads=True, why="its name suggests a read, and it returns data", sure=False
        )
    if name.verb == "maybe write":
        why = f'"{name.word}" in its name may mean a change{despite}'
        return KindGuess(reads=False, why=why, sure=not (hint or names.could_be_nouns(usage.tool)))
    return KindGuess(
        reads=False, why="its name doesn't say, and a write can repeat its result too", sure=False
    )


def _gives_receipts(usage: ToolUsage) -> bool:
    """Return True if most results say "done" or nothing, as a write's do. A read returns data."""
    if names.gives_a_status(usage.tool):
        return False
    if usage.answers and all(call.record.hashed for call in usage.answers):
        # A hash shows only that the reply is the same whatever was asked.
        asked = {key_of(call.record.args) for call in usage.answers}
        return len(asked) >= _DISTINCT and len({call.result.digest for call in usage.answers}) == 1

    def is_receipt(call: TracedCall) -> bool:
        text = call.result.text
        prose = re.sub(r"""["']?\w+["']? ?:""", "", text) if len(text) < 200 else ""
        bare = text in ("", "null", "None", '{"ok":true}', '{"success":true}')
        return bare or (len(call.result.fields) <= 2 and bool(_RECEIPT.search(prose)))

    return sum(map(is_receipt, usage.answers)) > 0.75 * len(usage.answers)


def _echoes(usage: ToolUsage) -> bool:
    """Return True if results are made of the arguments, as those of a tool that stores them are."""

    def echoed(call: TracedCall) -> bool:
        given = [values[0] for name, values in call.fields.items() if name[0] != "@"]
        text = call.result.text.casefold()
        return len(given) >= 2 and all(value in text for value in given)

    return bool(usage.answers) and all(map(echoed, usage.answers))


def _condition(usage: ToolUsage) -> dict[str, Any] | None:
    """Return a `read_if` for a tool that does whatever an argument tells it to, or else None."""
    if names.parse(usage.tool).verb in ("write", "maybe write"):
        first = names.parse(usage.tool).word
        if first not in names.DISPATCHES or names.writing_words(usage.tool) - names.DISPATCHES:
            return None  # `save_query` and `create_webhook` only keep such an argument
    read_if: dict[str, Any]
    statements = statements_of(usage)
    if statements and statements.language.write_words:
        read_if = {"argument": statements.argument, "not_matches": statements.language.write_words}
    elif statements and find_spec("sqlglot"):
        read_if = {"sql": statements.argument}
    elif argument := _selector(usage):
        values = sorted({value for value in usage.arguments[argument] if _reads(value)})
        read_if = {"argument": argument, "one_of": values}
    else:
        return None
    reading, _ = split(usage, read_if)
    return read_if if reading.calls and not _gives_receipts(reading) else None


def _reads(value: Any) -> bool:
    """Return True if an argument's value names a reading operation, such as "GET" or "list"."""
    return isinstance(value, str) and (value.upper() == "HEAD" or names.parse(value).verb == "read")


def _selector(usage: ToolUsage) -> str | None:
    """Return the argument whose values are names of operations, if there is one."""
    for name, values in usage.arguments.items():
        if _SELECTORS & set(names.words(name)[-1:]):
            texts = {value for value in values if isinstance(value, str)}
            verbs = any(_reads(text) or names.edits(text) for text in texts)
            if verbs and all(re.fullmatch(r"\w[\w./-]{0,60}", text) for text in texts):
                return name
    return None


def split(usage: ToolUsage, read_if: dict[str, Any]) -> tuple[ToolUsage, ToolUsage]:
    """Split a tool's calls by `read_if` into those that read and those that write."""
    test = ReadTest(ReadIf(**read_if))
    reading, writing = ToolUsage(usage.tool), ToolUsage(usage.tool, conditional=True)
    for call in usage.calls:
        if tables := test.tables(call.record.args):
            call.fields["@tables"] = tables
        if not test.is_volatile(call.record.args):
            (writing if test.writes(call.record.args) else reading).calls.append(call)
    return reading, writing
