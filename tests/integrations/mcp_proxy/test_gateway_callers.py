"""Who gets in, who shares an entry, and where secrets go."""

import itertools
import logging

import pytest
from fastmcp.server.auth.providers.jwt import RSAKeyPair
from joserfc.jwk import RSAKey
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from semcache.errors import ConfigError
from semcache.integrations.mcp import credentials, settings
from semcache.integrations.mcp.network.serving import ListenAddress
from tests.integrations.mcp_proxy.web import (
    AUTH,
    DESK,
    SECRET,
    Site,
    bearer,
    both_protocols,
    connect,
    desk_site,
    gateway,
    plain_http,
    repeats,
    said,
)


@pytest.fixture(autouse=True)
def signing_key(monkeypatch):
    monkeypatch.setenv("SIGNING_KEY", SECRET)


async def post(site, headers):
    """One call of `shared`, with no handshake before it."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    call = {"method": "tools/call", "params": {"name": "shared", "_meta": meta}}
    routing = {
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "shared",
    }
    async with plain_http({**routing, **headers}) as http:
        return await http.post(site.url, json={"jsonrpc": "2.0", "id": 1, **call})


@both_protocols
async def test_tenant_and_user_come_from_the_claims(tmp_path, mode):
    async with (
        desk_site() as desk,
        gateway(tmp_path, desk.url, tables=f'{AUTH}vary_claims = ["role"]') as site,
        connect(site.url, bearer("ann"), mode=mode) as ann,
        connect(site.url, bearer("ann", jti="renewed"), mode=mode) as ann_later,
        connect(site.url, bearer("al"), mode=mode) as al,
        connect(site.url, bearer("al", role="admin"), mode=mode) as admin,
        connect(site.url, bearer("ann", "globex"), mode=mode) as elsewhere,
    ):
        hers, ours = await said(ann, "get", id=7), await said(ann, "shared")
        assert hers.endswith("for any")  # her token was for the gateway alone
        assert await said(ann_later, "get", id=7) == hers != await said(al, "get", id=7)
        assert await said(al, "shared") == ours
        assert ours not in [await said(client, "shared") for client in (admin, elsewhere)]
        # The server can't tell the tenants apart, so they all see the same data.
        for write in ("put", "undeclared"):
            await said(elsewhere, write)
            assert hers != (hers := await said(ann, "get", id=7))
        await said(elsewhere, "put", id=8)
        assert await said(ann, "get", id=7) == hers


async def test_a_token_that_fails_gets_no_hit(tmp_path):
    async with (
        desk_site() as desk,
        gateway(tmp_path, desk.url, tables=f'{AUTH}scopes = "use"') as site,
    ):
        good = bearer("ann", scope="use")
        assert (await post(site, good)).json() == (await post(site, good)).json()
        for wrong in (
            {"exp": 1},
            {"exp": None},
            {"aud": "another"},
            {"iss": "another"},
            {"key": f"not {SECRET}"},
            {"org": None},
            {"org": ["acme", "globex"]},
        ):
            assert (await post(site, bearer("ann", scope="use", **wrong))).status_code == 401
        assert (await post(site, {})).status_code == 401
        assert (await post(site, bearer("ann"))).status_code == 403
        assert (await post(site, {**good, "origin": "http://localhost"})).status_code == 403


async def test_keys_from_the_issuer(tmp_path):
    pair = RSAKeyPair.generate()
    keys = {"keys": [RSAKey.import_key(pair.public_key).as_dict()]}
    routes = [Route("/keys", lambda request: JSONResponse(keys))]
    async with Site(lambda: Starlette(routes=routes)) as issuer, desk_site() as desk:
        auth = f"""[proxy.auth]
        jwks_uri = "{issuer.root}/keys"
        issuer = "{issuer.root}"
        audience = "gateway"
        public_url = "https://gateway.example/mcp"
        """
        token = pair.create_token("ann", issuer.root, "gateway")
        async with gateway(tmp_path, desk.url, tables=auth) as site, plain_http() as http:
            assert "result" in (await post(site, {"authorization": f"Bearer {token}"})).json()
            assert "resource_metadata" in (await post(site, {})).headers["www-authenticate"]
            about = await http.get(f"{site.root}/.well-known/oauth-protected-resource/mcp")
            assert about.json()["authorization_servers"] == [issuer.root]
            assert (await http.get(f"{site.root}/health")).json()["keys"] == "up"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Response(status_code=503), "HTTP 503"),
        (Response("<html>"), "JSONDecodeError"),
        (JSONResponse({"keys": []}), "no key for RS256"),
    ],
)
async def test_a_failing_key_server_is_reported(tmp_path, caplog, reply, cause):
    token = RSAKeyPair.generate().create_token("ann", "i", "gateway")
    async with Site(lambda: Starlette(routes=[Route("/keys", reply)])) as issuer:
        auth = f'[proxy.auth]\njwks_uri = "{issuer.root}/keys"\nissuer = "i"\naudience = "gateway"'
        async with gateway(tmp_path, DESK, tables=auth) as site, plain_http() as http:
            for _ in range(2):
                assert (await post(site, {"authorization": f"Bearer {token}"})).status_code == 503
            assert (await post(site, {"authorization": "Bearer no-jwt"})).status_code == 401
            assert (await http.get(f"{site.root}/health")).json()["keys"] == "down"
    assert caplog.text.count(cause) == 1


async def test_a_page_of_an_allowed_origin_passes_its_preflight_without_a_token(tmp_path):
    origins = '["https://app.example", "http://dev.example:*", "moz-extension://*"]'
    tables = f"[proxy]\nallowed_origins = {origins}\n{AUTH}"
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "mcp-name"}
    async with gateway(tmp_path, DESK, tables=tables) as site, plain_http(asks) as http:
        for origin, allowed in (
            ("https://app.example", True),
            ("http://dev.example:3000", True),
            ("moz-extension://abc", True),
            ("https://app.example.other.example", False),
            ("http://localhost", False),
        ):
            reply = await http.options(site.url, headers={"origin": origin})
            assert (reply.headers.get("access-control-allow-origin") == origin) == allowed
            assert reply.is_success == allowed
        refusal = await post(site, {"origin": "https://app.example"})
        assert refusal.status_code == 401
        assert "mcp-session-id" in refusal.headers["access-control-expose-headers"]


@both_protocols
async def test_forwarded_credentials_part_entries_unless_the_scope_is_wider(tmp_path, mode):
    allowed = {"Bearer ann", "Bearer bob"}
    async with (
        desk_site(allowed) as desk,
        gateway(tmp_path, desk.url) as site,
        connect(site.url, {"authorization": "Bearer ann"}, mode=mode) as ann,
        connect(site.url, {"authorization": "Bearer bob"}, mode=mode) as bob,
    ):
        assert await repeats(ann, "get") and await repeats(bob, "get")
        assert [(await said(client, "get"))[-3:] for client in (ann, bob)] == ["ann", "bob"]
        assert await said(ann, "shared") != await said(bob, "shared")  # each is checked once
        assert await said(ann, "shared") == await said(bob, "shared")

        allowed.remove("Bearer bob")
        for tool in ("steps", "get", "shared"):
            with pytest.raises(MCPError, match="refused the credentials"):
                await said(bob, tool)


async def test_credentials_that_the_server_never_accepted_get_no_hit(tmp_path):
    async with desk_site({"Bearer ann"}) as desk, gateway(tmp_path, desk.url) as site:
        assert "result" in (await post(site, {"authorization": "Bearer ann"})).json()
        for headers in ({"authorization": "Bearer made-up"}, {}):
            assert "HTTP 401" in (await post(site, headers)).json()["error"]["message"]


@pytest.mark.parametrize("refusal", ["flag", "text"])
async def test_nor_do_those_that_only_other_tools_accepted(tmp_path, monkeypatch, refusal):
    def make_app():
        server, runs = MCPServer("payroll", log_level="CRITICAL"), itertools.count()
        server.tool("get")(lambda: "for anyone")

        @server.tool()
        def shared(ctx: Context) -> str:
            if ctx.request_context.request.headers.get("authorization") in allowed:
                return f"payroll {next(runs)}"
            if refusal == "flag":
                raise PermissionError
            return "Error: forbidden"

        return server.streamable_http_app()

    allowed = {"ann"}
    async with (
        Site(make_app) as server,
        gateway(tmp_path, server.url) as site,
        connect(site.url, {"authorization": "ann"}) as ann,
    ):
        assert await said(ann, "shared") == "payroll 0"
        for headers in ({"authorization": "bob"}, {}):
            async with connect(site.url, headers) as other:
                for tool in ("get", "shared", "shared"):
                    assert "payroll" not in await said(other, tool)
        assert await said(ann, "shared") == "payroll 0"

        allowed.clear()
        monkeypatch.setattr(credentials, "ACCEPTED_SECONDS", 0)
        assert "payroll" not in await said(ann, "shared")


async def test_one_user_with_two_credentials(tmp_path):
    tables = f'[proxy]\nforward_headers = ["Authorization"]\n{AUTH}'
    async with (
        desk_site() as desk,
        gateway(tmp_path, desk.url, tables=tables) as site,
        connect(site.url, bearer("ann", jti="1")) as one,
        connect(site.url, bearer("ann", jti="2")) as two,
        connect(site.url, bearer("bo", "globex")) as bo,
    ):
        first = await said(one, "get")
        assert await said(two, "get") != first
        await said(bo, "put")  # the server knows who that is, so tenants have their own data
        assert await said(one, "get") == first


async def test_secrets_are_in_no_store_log_or_recording(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", "the-servers-token")
    caplog.set_level(logging.DEBUG, "semcache")
    top = f'store = "sqlite:///{tmp_path}/c.db"\nrecord = "{tmp_path}/calls.jsonl"\nexplain = true'
    tables = '[proxy.headers]\nAuthorization = "Bearer ${TOKEN}"\n' + AUTH
    token = bearer("ann")
    async with (
        desk_site({"Bearer the-servers-token"}) as desk,
        gateway(tmp_path, desk.url, top, tables) as site,
        connect(site.url, token) as ann,
    ):
        assert await repeats(ann, "get")
        await desk.stop()
        with pytest.raises(MCPError) as error:
            await said(ann, "put")
    seen = b"".join(path.read_bytes() for path in tmp_path.iterdir()).decode("latin-1")
    seen += caplog.text + str(error.value)
    assert "get hit" in seen and '"ann"' in seen
    for secret in ("the-servers-token", SECRET, token["authorization"].rpartition(".")[2]):
        assert secret not in seen


async def test_with_no_verifier_a_web_page_gets_nothing(tmp_path):
    tables = '[proxy]\nallowed_origins = ["https://app.example"]'
    async with desk_site() as desk, gateway(tmp_path, desk.url, tables=tables) as site:
        for headers, status in (
            ({"origin": "https://other.example"}, 403),
            ({"host": "other.example"}, 421),
            ({"origin": "https://app.example"}, 200),
            ({"origin": "http://localhost:6274"}, 200),
        ):
            assert (await post(site, headers)).status_code == status
            async with plain_http(headers) as http:
                assert (await http.get(f"{site.root}/metrics")).status_code == status


def test_with_no_verifier_only_loopback_will_do():
    for text in ("127.0.0.1:80", "localhost:80", "[::1]:80", ":80", "80"):
        assert ListenAddress.parse(text, verified=False).port == 80
    for text in ("0.0.0.0:80", "[::]:80", "localhost.example:80"):
        with pytest.raises(ConfigError, match="anyone who can reach"):
            ListenAddress.parse(text, verified=False)
        assert ListenAddress.parse(text, verified=True).port == 80
    for text in ("", "localhost", "localhost:65536", "localhost:８０"):
        with pytest.raises(ConfigError, match="must be like"):
            ListenAddress.parse(text, verified=True)


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: settings.headers({}, ["Authorization: Bearer hunter2"]), "from the environment"),
        (lambda: settings.headers({}, ["Bearer hunter2"]), "Name: value"),
        (lambda: settings.headers({}, ["Bearer hunter2: x"]), "only letters"),
        (lambda: settings.headers({"X-Key": "${ABSENT}"}, []), "variable ABSENT"),
        (lambda: settings.headers({"X-Key": "${TWO_LINES}"}, []), "one line"),
        (lambda: settings.headers({"Mcp-Session-Id": "1"}, []), "belongs to the transport"),
        (lambda: settings.server_url("https://me:hunter2@example.com"), "can't hold a password"),
        (lambda: settings.server_url("example.com/hunter2"), "must be like"),
        (lambda: settings.ProxySettings.of({"header": {}}), "did you mean 'headers'"),
        (lambda: settings.ProxySettings.of({"headers": "hunter2"}), "must be a table"),
        (lambda: settings.ProxySettings.of({"auth": {"issuer": "i"}}), "audience"),
        (
            lambda: settings.Auth(issuer="i", audience="a", algorithm="HS256", key="hunter2"),
            "from the environment",
        ),
    ],
)
def test_a_wrong_setting_is_explained_without_its_secret(monkeypatch, check, message):
    monkeypatch.setenv("TWO_LINES", "hunter2\nhunter2")
    with pytest.raises(ConfigError, match=message) as error:
        check()
    assert "hunter2" not in str(error.value)
