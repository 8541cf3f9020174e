"""Finding the code that a read's entry must have, and saying when that costs a tool its hits."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import Call
from semcache.calls.info import CallInfo
from semcache.declaring import approvals, contexts
from semcache.declaring.fingerprints.namesakes import Codes, differing
from semcache.declaring.tools import Tool
from semcache.ledger import Ledger
from semcache.telemetry.reporting import Reporter

# A second function or context under a name is ordinary. This many without a hit are not.
MISSES_BEFORE_WARNING = 3
MAX_NAMED = 6  # settings in one warning

_VERSION = 'give the tool version="1"'


class CodeFinder:
    def __init__(self, reporter: Reporter, ledger: Ledger, is_shared: bool) -> None:
        self._warn, self._ledger, self._is_shared = reporter.warn_once, ledger, is_shared
        self._names: dict[str, set[str]] = {}  # of each tool's settings and context
        self._per_call: dict[str, set[str]] = {}  # those of its context alone
        self._made_here: set[str] = set()  # the fingerprints of this process
        self._misses: Counter[str] = Counter()

    def find(
        self, tool: Tool, info: CallInfo, arguments: Mapping[str, Any]
    ) -> tuple[str | None, CallInfo]:
        """The call's code, and its `info` with a `bypass` if it can have none."""
        stated = None if tool.has_version else info.code
        codes = tool.codes_of(info.source)
        if codes is None:
            return stated, info
        fingerprint = codes.fingerprint
        self._warn_of_objects(tool, codes)
        if way := approvals.way_of_asking(fingerprint, has_adapter=bool(info.source)):
            message = (
                f"not cached, as its code uses {way}, and a person's answer is for one call only. "
                f"If it asks nobody, give Cache(ignore_settings=[{way!r}])"
            )
            self._warn(tool.name, "human_input", message)
            return None, replace(info, bypass=info.bypass or "human_input")
        if not (info.source or codes.has_copies or contexts.has_surroundings(fingerprint)):
            tool.fixed_code = codes.usual
        try:
            given = {**contexts.framework_context(fingerprint), **(info.context or {})}
            context = contexts.keyed(given, tool.policy.ignore, arguments, tool.codec)
        except contexts.Unkeyable as field:
            message = (
                f"not cached, as {field.name} ({field.kind}) is part of the call and can't be "
                f"keyed. If results don't depend on it, {_how_to_ignore(field.name)}. If it says "
                "who is calling, also give identity="
            )
            self._warn(tool.name, "context", message)
            return None, replace(info, bypass=info.bypass or "arguments_unkeyable")
        context |= contexts.variables(fingerprint)
        code = codes.now(context)
        if codes.changed:
            message = (
                f"shares no results with an earlier function of this name, as each has its own "
                f"{codes.changed}, which has changed. If results don't depend on that, "
                f"{_how_to_ignore(codes.changed)}"
            )
            self._warn(tool.name, "objects", message)
        self._note(tool.name, code, {*fingerprint.found.checksums, *context}, set(context))
        return f"{code} {stated}" if stated else code, info

    def missed(self, call: Call, other: str) -> None:
        """A call has missed only because the entry for its arguments has another code."""
        name = call.tool.name
        differs = differing(call.code or "", other, self._names.get(name, ()))
        if not differs:  # a deploy, or another function
            return
        of_context = [each for each in differs if each in self._per_call[name]]
        differs = of_context or differs
        if of_context or _sketch(other) in self._made_here:
            self._misses[name] += 1
            account = self._ledger.tools.get(name)
            if self._misses[name] < MISSES_BEFORE_WARNING or (account and account.hits):
                return
        what = " or ".join(differs[:MAX_NAMED])
        example = differs[0] if len(differs) == 1 else "NAME"
        message = (
            f"a stored result was not used, as it was made with another {what}. If results don't "
            f"depend on that, {_how_to_ignore(example, like=differs[0])}"
        )
        self._warn(name, "settings", message)

    def _note(self, tool: str, code: str, names: set[str], per_call: set[str]) -> None:
        if len(self._made_here) < 10_000:
            self._made_here.add(_sketch(code))
            self._names.setdefault(tool, set()).update(names)
            self._per_call.setdefault(tool, set()).update(per_call)

    def _warn_of_objects(self, tool: Tool, codes: Codes) -> None:
        opaque = codes.fingerprint.found.opaque
        if tool.has_version:
            return
        if codes.distinct:
            message = (
                f"shares no results with an earlier function of this name, as its "
                f"{codes.distinct[0]} is another object. If those are alike, as connections to "
                f"one database are, {_VERSION}. If not, give each function its own name="
            )
            self._warn(tool.name, "objects", message)
        elif opaque and self._is_shared:
            message = (
                f"its results are kept for this process only, as the cache can't read the settings "
                f"of {opaque[0]}. If that is alike in every process on this store, {_VERSION}"
            )
            self._warn(tool.name, "objects", message)


def _sketch(code: str) -> str:
    return code.split(".")[1]


def _how_to_ignore(name: str, like: str | None = None) -> str:
    """The fields of a framework's context have dotted names, and variables have plain ones."""
    if "." in (like or name):
        return f"give the tool ignore=[{name!r}]"
    return f"give Cache(ignore_settings=[{name!r}])"
