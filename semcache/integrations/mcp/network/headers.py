"""The HTTP headers that go to the server with each message."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from mcp.shared import inbound
from mcp.shared.inbound import encode_header_value

from semcache.integrations.mcp.messages import PROTOCOL_META, Json, as_list, as_object


@dataclass(frozen=True)
class Headers:
    """The headers that the gateway's client sent with a message, and the server is to get."""

    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    routing: Mapping[str, str] = field(default_factory=dict, repr=False)


# The headers of the message that is being sent. The relay passes only bytes to the transport, but
# it does so in the context of the request's handler.
sent_with: ContextVar[Headers] = ContextVar("semcache.headers")


class Routing:
    """Makes the `mcp-*` headers that repeat parts of a message, such as its method.

    The SDK makes them in its client session, which the proxy doesn't use.
    """

    def __init__(self) -> None:
        self._agreed: str | None = None  # the protocol version of a handshake
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}  # arguments, for each tool

    def learn(self, method: str | None, result: Json) -> None:
        """Take the protocol version from a handshake, and mirrored arguments from a tool list."""
        if method == "initialize":
            self._agreed = encode_header_value(str(result.get("protocolVersion")))
        elif method == "tools/list":
            for tool in map(as_object, as_list(result.get("tools"))):
                if not inbound.find_invalid_x_mcp_header(schema := tool.get("inputSchema")):
                    self._mirrored[str(tool.get("name"))] = inbound.x_mcp_header_map(schema)

    def of(self, method: str | None, params: Json) -> dict[str, str]:
        """Return the headers for a message."""
        version = as_object(params.get("_meta")).get(PROTOCOL_META)
        if method == "initialize":
            return {}
        if not (method and isinstance(version, str)):
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: self._agreed} if self._agreed else {}
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: encode_header_value(version),
            inbound.MCP_METHOD_HEADER: encode_header_value(method),
        }
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId")), str):
            headers[inbound.MCP_NAME_HEADER] = encode_header_value(name)
            mirrored = self._mirrored.get(name, {}) if method == "tools/call" else {}
            made = inbound.mcp_param_headers(mirrored, as_object(params.get("arguments")))
            headers |= {key.lower(): value for key, value in made.items()}
        return headers
