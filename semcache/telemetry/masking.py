"""Replaces the credentials in a recorded call by keyed hashes, so that equal ones stay equal.

A credential is recognised by the name beside it (`password=...`), by its form (a JSON web token),
or because the same text was a credential in a recent call.
"""

import contextlib
import json
import re
import threading
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache

from semcache.support import forks

# How the name of a credential ends. A `cursor` only looks like one.
_NAME = r"""
    (?P<cursor>(?:page|next|paging|pagination|continuation|cursor|sync)[-_]?token)
  | (?P<header>authorization|cookies?)
  | pass(?:word|wd|phrase|code)(?:[-_]?(?:confirm|confirmation|hash|\d))? | secrets? | token
  | credentials? | connection[-_]?string
  | (?:api|app|access|secret|private|auth|account|subscription|licen[cs]e|signing|encryption|master)
    [-_ ]?keys?
  | (?<![a-z])(?:auth|pass|pwd|pin|otp|totp|jwt|bearer|cv[vc])
  | (?<=[?&])(?:key|sig) | (?<=[-?&])signature
"""
_FIELD = re.compile(rf"(?:{_NAME})\Z", re.IGNORECASE | re.VERBOSE)
# A name followed by its value, as in `password=x`, `"token": "x"`, `Authorization: Basic x` or
# `--api-key x`.
_NAMED = re.compile(
    rf"""(?=--|[\w -]{{3,30}}+[:="'\\])  # only to pass over most of a text quickly
    (?P<option>--(?:[a-z]{{1,20}}-)?)? (?:{_NAME}) \\?["']?
    (?: [ ]{{0,3}}[:=][ ]{{0,3}} | (?(option)[ ]|(?!)) ) (?P<quote>\\?["'])?
    (?P<value>(?(quote) (?:(?!(?P=quote))(?:\\.|.)){{1,4096}}+
            | (?(header) [^\r\n"']+ | [^\s"'&,;(){{}}\[\]]+ )))""",
    re.IGNORECASE | re.VERBOSE,
)
# Credentials that are recognised by their form alone.
_SHAPED = re.compile(
    r"""(?<![\w-]) (?:
        (?: [\w+]{1,30}+://[^\s:/@]{0,200}: (?=[^\s/@]{1,200}@)  # a URL's password
          | [Bb]earer[ ] (?=[\w.~+/=-]{8})
          | curl\b[^\n]{0,200}?[ ](?:-u|--user)[ ]["']?[^\s:]{1,200}:
        ) (?P<value>[^\s"'@]+)
      | (?P<whole> -----BEGIN[ A-Z]{1,30}PRIVATE[ ]KEY----- [\w\s+/=:,\\]*
          | (?: [sr]k[-_] | gh[pousr]_ | github_pat_ | glpat- | xox[a-z]- | hf_ | AIza )  # API keys
            (?=[\w-]{0,60}[A-Z\d]) [\w-]{16,}
          | A[KS]IA[A-Z\d]{16}\b
          | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*  # a JSON web token
    ))""",
    re.VERBOSE,
)
_MARK = "masked_"
_LEAST_ECHO = 8  # characters; a shorter secret might occur in a result by chance
_MAX_ECHOES = 32  # secrets of one call that its other texts are searched for
_LEAST_REMEMBERED = 12  # characters of a secret that is recognised in later calls too
_MAX_REMEMBERED = 1000


class Masker:
    """Masks the credentials in the calls of one recording. `digest` is that recording's keyed hash.

    Its methods share a list `found` of the secrets in one call, so that a result which echoes a
    secret from the arguments is masked too.
    """

    def __init__(self, digest: Callable[[Any], str]) -> None:
        self._digest = digest
        # Python's hashes of recent secrets, as a returned token may come back under any name.
        self._recent: LRUCache[int, None] = LRUCache(_MAX_REMEMBERED)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def whole(self, value: Any, found: list[str]) -> Any:
        """Mask a value of any kind, and add it to the secrets `found` in this call."""
        if value is None or isinstance(value, bool) or value in ("", [], {}):
            return value
        if isinstance(value, str):
            if value.startswith(_MARK):
                return value
            words = value.split()  # the secret is the last word of "Bearer x"
            secret = words[-1] if len(words) in (1, 2) and words[0].istitle() else value
            if len(secret) >= _LEAST_ECHO and len(found) < _MAX_ECHOES:
                found.append(secret)
        return self._mark(value)

    def within(self, value: Any, found: list[str]) -> Any:
        """Mask the credentials inside a JSON value, and any repeat of those already `found`."""
        if isinstance(value, str):
            return self._text(value, found)
        if isinstance(value, list):
            if len(value) == 2 and _is_credential(value[0]):  # a header as a pair
                return [value[0], self._credential(value[1], found)]
            return [self.within(item, found) for item in value]
        if not isinstance(value, dict):
            return value
        # As in {"name": "Authorization", "value": "..."}.
        is_pair = any(_is_credential(value.get(name)) for name in ("name", "key", "Name", "Key"))
        secrets = {
            name: self._credential(item, found)
            for name, item in value.items()
            if _is_credential(name) or (is_pair and name.lower() == "value")
        }
        # The secrets come first, so that their echoes in the other fields are found.
        return {
            name: secrets[name] if name in secrets else self.within(item, found)
            for name, item in value.items()
        }

    def _credential(self, value: Any, found: list[str]) -> Any:
        """Mask a value that is known to be a credential, and remember it for later calls."""
        if isinstance(value, str) and len(value) >= _LEAST_REMEMBERED and not value.isalpha():
            with self._lock:
                self._recent[hash(value)] = None
        return self.whole(value, found)

    def _text(self, text: str, found: list[str]) -> str:
        """Mask the credentials in a text, which may itself be JSON."""
        if hash(text) in self._recent:
            return self._mark(text)
        if text.startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                masked = self.within(data := json.loads(text), found)
                return text if masked == data else json.dumps(masked, ensure_ascii=False)

        def replace(match: re.Match[str]) -> str:
            parts = match.groupdict()
            if parts.get("cursor"):
                return match[0]
            start = match.start("whole" if parts.get("whole") else "value")
            secret = match.string[start : match.end()]
            return f"{match.string[match.start() : start]}{self._credential(secret, found)}"

        text = _SHAPED.sub(replace, _NAMED.sub(replace, text))
        for secret in found:
            if secret in text:
                text = text.replace(secret, self._mark(secret))
        return text

    def _mark(self, value: Any) -> str:
        """Return a secret's replacement: one word, so that a URL around it still parses."""
        return _MARK + self._digest(value).rpartition(":")[2]


def _is_credential(name: Any) -> bool:
    """Return True if a field or header of this name holds a credential."""
    found = isinstance(name, str) and len(name) <= 100 and _FIELD.search(name)
    return bool(found and not found["cursor"])
