"""Verifying who sent a request to the gateway, and choosing which headers the server gets."""

import logging
from collections.abc import Mapping
from typing import Any

import httpx2
from fastmcp.server.auth import AccessToken
from fastmcp.server.auth.providers.jwt import JWTVerifier
from mcp.server.auth.settings import AuthSettings
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from semcache.errors import ConfigError, IdentityError
from semcache.integrations.mcp.answering import Caller
from semcache.integrations.mcp.messages import as_object
from semcache.integrations.mcp.network.headers import Headers
from semcache.integrations.mcp.network.upstreams import Remote, Upstream
from semcache.integrations.mcp.server_cache import LOCAL
from semcache.integrations.mcp.settings import Auth, ProxySettings, expand, header_name
from semcache.keys.identity import as_name
from semcache.support.hashing import json_digest

log = logging.getLogger("semcache")


class KeysUnavailable(Exception):
    """A token could not be checked, because the issuer's keys could not be fetched."""


class StrictJWTVerifier(JWTVerifier):
    """FastMCP's JWT verifier, which here also refuses a token with no expiry or no bearer."""

    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self.keys_reached: bool | None = None  # at the last attempt on `jwks_uri`
        try:
            super().__init__(
                public_key=auth.key and expand(auth.key, "[proxy.auth] key"),
                jwks_uri=auth.jwks_uri,
                issuer=auth.issuer,
                audience=auth.audience,
                algorithm=auth.algorithm,
            )
            # The issuer's URL is used only to tell clients where to sign in.
            self.settings = AuthSettings.model_validate(
                {
                    "issuer_url": auth.issuer if auth.public_url else "https://unused.invalid",
                    "resource_server_url": auth.public_url,
                    "required_scopes": list(auth.scopes),
                    "validate_token_resource": False,  # `audience` does that
                }
            )
        except ValidationError:
            raise ConfigError("[proxy.auth]: public_url, and then issuer, must be URLs") from None
        except ValueError as error:
            raise ConfigError(f"[proxy.auth]: {error}") from None
        if auth.key and not auth.algorithm.startswith("HS") and "-----" not in str(self.public_key):
            raise ConfigError(
                f"[proxy.auth]: key must be a PEM public key for {auth.algorithm}; "
                'for a shared secret, set algorithm = "HS256"'
            )

    async def verify_token(self, token: str) -> AccessToken | None:
        verified = await super().verify_token(token)
        if verified and verified.expires_at is None:
            log.warning("refused a token that never expires; have its issuer add the claim 'exp'")
            return None
        for name in filter(None, (self._auth.tenant_claim, self._auth.user_claim)):
            if verified and _name(verified.claims, name) is None:
                log.warning("refused a token whose claim %r is missing, or is no name", name)
                return None
        return verified

    async def _refresh_jwks(self) -> None:
        """Fetch the issuer's keys, or raise `KeysUnavailable`.

        FastMCP itself would take a failure for a bad token, and log nothing.
        """
        try:
            await super()._refresh_jwks()
        except Exception as error:
            self._keys_failed(_cause(error.__cause__ or error))
            raise KeysUnavailable from None
        self.keys_reached = True
        if not self._jwks_cache:
            self._keys_failed(f"it has no key for {self._auth.algorithm}")

    def _keys_failed(self, cause: str) -> None:
        self.keys_reached = False
        log.warning("can't get the issuer's keys from jwks_uri: %s", cause)

    async def _get_jwks_key(self, kid: str | None) -> str:
        try:
            return await super()._get_jwks_key(kid)
        except ValueError:
            if self.keys_reached is False:
                raise KeysUnavailable from None
            raise


def _cause(error: BaseException) -> str:
    """Name an error for the log without its text, which would quote the URL."""
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    return type(error).__name__


def report_missing_keys(app: ASGIApp) -> ASGIApp:
    """Middleware that answers 503, since a 401 would make clients discard their good tokens."""

    async def reporting(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except KeysUnavailable:
            error = {
                "error": "temporarily_unavailable",
                "error_description": "The gateway can't get the issuer's keys",
            }
            await JSONResponse(error, 503, {"retry-after": "30"})(scope, receive, send)

    return reporting


class CallerResolver:
    """Turns an HTTP request into its `Caller`, and the headers to forward."""

    def __init__(self, settings: ProxySettings, upstream: Upstream, options: Mapping[str, Any]):
        self._auth, self._static = settings.auth, upstream.headers
        self._tenant, self._user = options.get("tenant", LOCAL), options.get("user", LOCAL)
        names = settings.forward_headers
        if names and not isinstance(upstream, Remote):
            raise ConfigError("[proxy]: forward_headers needs --url; a stdio server takes none")
        if names is None:  # a token that we don't verify can only be meant for the server
            meant = isinstance(upstream, Remote) and not self._auth
            names = ("authorization",) if meant and "authorization" not in self._static else ()
        self.forwarded = [header_name(name) for name in names]
        for name in sorted(self._static.keys() & self.forwarded):
            raise ConfigError(f"[proxy]: the header {name} is both set and forwarded; choose one")

    def headers(self, request: Request) -> Headers:
        """Return the request's headers that go on to the server."""
        sent = request.headers
        routing = ("mcp-param-", "mcp-name")
        return Headers(
            credentials={name: sent[name] for name in self.forwarded if name in sent},
            routing={name: value for name, value in sent.items() if name.startswith(routing)},
        )

    def identify(self, request: Request, headers: Headers) -> Caller:
        """Return the caller that a request's verified token names.

        Without `[proxy.auth]`, each set of forwarded credentials counts as a user of its own.
        """
        given = {**self._static, **headers.credentials}
        credentials = json_digest(given) if given else None
        forwarded = json_digest(headers.credentials) if headers.credentials else None
        if not self._auth:
            user = f"{self._user}-{forwarded[:32]}" if forwarded else str(self._user)
            return Caller(str(self._tenant), user, credentials=credentials, forwarded=forwarded)
        token, auth = request.user.access_token, self._auth
        claims = [_claim(token.claims, name) for name in auth.vary_claims]
        tenant = _name(token.claims, auth.tenant_claim) if auth.tenant_claim else str(self._tenant)
        return Caller(
            tenant=tenant,
            user=_name(token.claims, auth.user_claim),
            rights=json_digest([auth.issuer, sorted(token.scopes), claims]),
            credentials=credentials,
            forwarded=forwarded,
        )


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """Return a claim. A name with dots is tried whole first, and then as a path into objects."""
    value: Any = dict(claims)
    for step in [name] if name in claims else name.split("."):
        value = as_object(value).get(step)
    return value


def _name(claims: Mapping[str, Any], claim: str) -> str | None:
    """Return a claim as the name of a tenant or user, or None if it can't be one."""
    try:
        return as_name(_claim(claims, claim), claim)
    except IdentityError:
        return None
