"""The `[proxy]` table of a config file, and the secrets that it takes from the environment."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from semcache.errors import ConfigError
from semcache.support.validation import Count, Names, Seconds, Settings

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OF_THE_TRANSPORT = re.compile("mcp-.*|host|accept|connection|content-.*|transfer-encoding")
_SECRET_HEADER = re.compile("authorization|cookie|key|token|secret")


class Auth(Settings):
    """How the gateway verifies a caller's JWT, and what it takes from the claims."""

    issuer: str = Field(min_length=1)
    audience: str = Field(min_length=1)
    jwks_uri: str | None = None
    key: str | None = Field(None, repr=False)  # a public key, or the secret of an HS algorithm
    algorithm: str = "RS256"
    scopes: Names = ()
    tenant_claim: str | None = None
    user_claim: str = Field("sub", min_length=1)
    vary_claims: Names = ()
    public_url: str | None = None  # lets clients find the issuer and sign in

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if (self.jwks_uri is None) == (self.key is None):
            raise ValueError("give either jwks_uri or key")
        if self.key and self.algorithm.startswith("HS") and not _VARIABLE.fullmatch(self.key):
            raise ValueError('take the secret from the environment: key = "${NAME}"')
        return self


class ProxySettings(Settings):
    """The `[proxy]` table."""

    ignore_meta: Names = ()
    stateless: bool = False  # the server keeps no project, page or the like for a connection
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    forward_headers: Names | None = None
    allowed_origins: Names = ()
    timeout: Seconds = 300.0  # of silence from an HTTP server
    max_sessions: Count | None = None
    auth: Auth | None = None

    @classmethod
    def of(cls, table: Any) -> Self:
        """Check a parsed table. Raises `ConfigError`, without quoting a header's value."""
        if not isinstance(table, dict):
            raise ConfigError("proxy must be a table: [proxy]")
        if not all(isinstance(value, str) for value in _values(table.get("headers", {}))):
            raise ConfigError("[proxy]: headers must be a table of names and texts")
        if not isinstance(table.get("auth", {}), dict):
            raise ConfigError("auth must be a table: [proxy.auth]")
        try:
            return cls(**table)
        except ConfigError as error:
            raise ConfigError(f"[proxy]: {error}") from None


def _values(table: Any) -> Iterable[Any]:
    return table.values() if isinstance(table, dict) else [None]


def expand(text: str, what: str) -> str:
    """Replace each ${NAME} with that environment variable. `what` names the setting in errors.

    The result may be a secret, so no message may quote it.
    """
    for name in variables(text):
        if not os.environ.get(name):
            raise ConfigError(f"{what} needs the environment variable {name}, which is not set")
    return _VARIABLE.sub(lambda found: os.environ[found[1]].strip(), text)


def variables(text: str) -> list[str]:
    """Return the name in each ${NAME} of a text."""
    return _VARIABLE.findall(text)


def header_name(name: str) -> str:
    """Check that a header may be set, and return its name in lower case."""
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError("a header's name holds only letters, digits and marks such as - and _")
    if _OF_THE_TRANSPORT.fullmatch(name.lower()):
        raise ConfigError(f"the header {name} belongs to the transport, and can't be set")
    return name.lower()


def headers(table: Mapping[str, str], flags: Iterable[str]) -> dict[str, str]:
    """Return the headers for the server, from the config and from flags like "Name: value"."""
    pairs = [*table.items()]
    for flag in flags:
        name, colon, value = flag.partition(":")
        if not colon:
            raise ConfigError("write --header as 'Name: value'")
        pairs.append((name.strip(), value))
    filled = {}
    for name, text in pairs:
        key, value = header_name(name), expand(text, f"the header {name}").strip()
        if _SECRET_HEADER.search(key) and not variables(text):
            raise ConfigError(
                f"take the secret in the header {name} from the environment: write ${{NAME}} in "
                "its place, and in a shell put the header in single quotes"
            )
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"the header {name} must be one line of ASCII")
        filled[key] = value
    return filled


def server_url(text: str) -> str:
    """Check the value of `--url`, and return it with its variables filled in."""
    url = expand(text, "--url")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise ConfigError("--url must be like https://example.com/mcp")
    if parts.username is not None:
        raise ConfigError("--url can't hold a password; use --header 'Authorization: ${NAME}'")
    return url
