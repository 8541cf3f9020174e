"""Working out a read's code version, which keeps it from using the results of other code.

The version, `code` for short, is made from the tool's fingerprint and the call's context, such as
a framework's dependencies. An entry stores the code of the call that fetched it, and answers only
calls with the same one. That can silently cost a tool its hits, so this file also has the warnings
that say why, and what to change.
"""

from collections import Counter
from collections.abc import Collection, Mapping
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

MAX_NOTED = 10_000  # codes that are remembered for the sake of warnings

_GIVE_A_VERSION = 'give the tool version="1"'


class CodeFinder:
    """Finds the code of each read, and warns when codes keep a tool from hitting."""

    def __init__(self, reporter: Reporter, ledger: Ledger, is_shared: bool) -> None:
        self._warn, self._ledger, self._is_shared = reporter.warn_once, ledger, is_shared
        self._names: dict[str, set[str]] = {}  # of each tool's settings and context fields
        self._context_names: dict[str, set[str]] = {}  # of its context fields alone
        self._made_here: set[str] = set()  # the sketches of the codes that this process has made
        self._misses: Counter[str] = Counter()  # by tool

    def find(
        self, tool: Tool, info: CallInfo, arguments: Mapping[str, Any]
    ) -> tuple[str | None, CallInfo]:
        """Return the call's code and its `info`, which gets a `bypass` if it can't be cached."""
        stated = None if tool.has_version else info.code  # by an adapter, such as a schema's hash
        codes = tool.codes_of(info.source)
        if codes is None:  # there is no function to look at, as with a remote tool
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
            tool.fixed_code = codes.usual  # it can't vary, so later calls skip this method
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
        self._note(tool.name, code, settings=fingerprint.found.checksums, context=context)
        return f"{code} {stated}" if stated else code, info

    def missed(self, call: Call, other: str) -> None:
        """Note that a call missed only because its entry has the `other` code, and perhaps warn."""
        name = call.tool.name
        differs = differing(call.code or "", other, self._names.get(name, ()))
        if not differs:  # a deploy, or another function
            return
        of_context = [each for each in differs if each in self._context_names[name]]
        differs = of_context or differs
        # A difference from another process is reported at once. Within this one, it must recur.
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

    def _note(
        self, tool: str, code: str, settings: Collection[str], context: Collection[str]
    ) -> None:
        """Remember the names that went into a code, so that `missed` can say which differs."""
        if len(self._made_here) < MAX_NOTED:
            self._made_here.add(_sketch(code))
            self._names.setdefault(tool, set()).update(settings, context)
            self._context_names.setdefault(tool, set()).update(context)

    def _warn_of_objects(self, tool: Tool, codes: Codes) -> None:
        """Warn if the objects that a tool uses, such as a client, keep it from sharing results."""
        opaque = codes.fingerprint.found.opaque
        if tool.has_version:
            return
        if codes.distinct:
            message = (
                f"shares no results with an earlier function of this name, as its "
                f"{codes.distinct[0]} is another object. If those are alike, as connections to "
                f"one database are, {_GIVE_A_VERSION}. If not, give each function its own name="
            )
            self._warn(tool.name, "objects", message)
        elif opaque and self._is_shared:
            message = (
                f"its results are kept for this process only, as the cache can't read the settings "
                f"of {opaque[0]}. If that is alike in every process on this store, "
                f"{_GIVE_A_VERSION}"
            )
            self._warn(tool.name, "objects", message)


def _sketch(code: str) -> str:
    """Return the part of a code that summarises its settings."""
    return code.split(".")[1]


def _how_to_ignore(name: str, like: str | None = None) -> str:
    """Return advice on ignoring a context field, whose name is dotted, or else a variable."""
    if "." in (like or name):
        return f"give the tool ignore=[{name!r}]"
    return f"give Cache(ignore_settings=[{name!r}])"
