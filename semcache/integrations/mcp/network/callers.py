"""Who a request to the gateway is from, and which of its headers the server gets."""

import logging
from collections.abc import Mapping
from typing import Any

from fastmcp.server.auth import AccessToken
from fastmcp.server.auth.providers.jwt import JWTVerifier
from mcp.server.auth.settings import AuthSettings
from pydantic import ValidationError
from starlette.requests import Request

from semcache.errors import ConfigError, IdentityError
from semcache.integrations.mcp.answering import Caller
from semcache.integrations.mcp.messages import as_object, digest
from semcache.integrations.mcp.network.headers import Headers
from semcache.integrations.mcp.network.upstreams import Remote, Upstream
from semcache.integrations.mcp.server_cache import LOCAL
from semcache.integrations.mcp.settings import Auth, ProxySettings, expand, header_name
from semcache.keys.identity import as_name

log = logging.getLogger("semcache")


class Verifier(JWTVerifier):
    """Also refuses a token that doesn't say who its bearer is."""

    def __init__(self, auth: Auth) -> None:
        self._auth = auth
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
        for name in filter(None, (self._auth.tenant_claim, self._auth.user_claim)):
            if verified and _name(verified.claims, name) is None:
                log.warning("refused a token whose claim %r is missing, or is no name", name)
                return None
        return verified


class Callers:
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
        sent = request.headers
        return Headers(
            {name: sent[name] for name in self.forwarded if name in sent},
            {name: v for name, v in sent.items() if name.startswith(("mcp-param-", "mcp-name"))},
        )

    def identify(self, request: Request, headers: Headers) -> Caller:
        given = {**self._static, **headers.credentials}
        credentials = digest(given) if given else None
        if not self._auth:
            # Nothing else tells these callers apart.
            suffix = f"-{digest(headers.credentials)[:32]}" if headers.credentials else ""
            return Caller(str(self._tenant), f"{self._user}{suffix}", credentials=credentials)
        token, auth = request.user.access_token, self._auth
        claims = [_claim(token.claims, name) for name in auth.vary_claims]
        return Caller(
            _name(token.claims, auth.tenant_claim) if auth.tenant_claim else str(self._tenant),
            _name(token.claims, auth.user_claim),
            rights=digest([auth.issuer, sorted(token.scopes), claims]),
            credentials=credentials,
        )


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A name with dots is a claim of its own, as URLs are, or else a way into objects."""
    value: Any = dict(claims)
    for step in [name] if name in claims else name.split("."):
        value = as_object(value).get(step)
    return value


def _name(claims: Mapping[str, Any], claim: str) -> str | None:
    try:
        return as_name(_claim(claims, claim), claim)
    except IdentityError:
        return None
