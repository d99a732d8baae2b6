"""An MCP server made with the official Python SDK. Its argument is `stdio`, `http`, `sse` or `oauth`."""

import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


class Authority:
    """Lets everyone in. The SDK checks the client, the redirect address and the PKCE proof."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        if client_id == "known":
            return OAuthClientInformationFull(
                client_id=client_id,
                client_secret="between-us",
                redirect_uris=["http://localhost:18731/callback"],
                scope="read write",
                token_endpoint_auth_method="client_secret_basic",
            )
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=time.time() + 60, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=origin)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[], resource=resource)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code


mode = sys.argv[1]
listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
resource = f"{origin}/mcp"
authority = Authority()
options = {}
if mode == "oauth":
    registration = ClientRegistrationOptions(enabled=True)
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=resource,
        validate_token_resource=True,
        client_registration_options=registration,
    )
    options = {"auth": settings, "auth_server_provider": authority}
server = MCPServer("sums", instructions="Use add for sums.", log_level="ERROR", **options)


@server.tool()
def add(a: int, b: int) -> int:
    authority.access.clear()
    return a + b


if mode == "stdio":
    server.run()
else:
    print(listener.getsockname()[1], flush=True)
    app = server.sse_app() if mode == "sse" else server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
