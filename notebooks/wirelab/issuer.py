"""An OAuth issuer FOR TEACHING ONLY: it signs anybody in, under any name, with no password.

The SDK's routes check the requests (client, redirect URI, scopes, PKCE) and PyJWT signs the tokens.
Its key, clients and codes live in memory, so a restart forgets them all.
"""

import secrets
import time
from collections.abc import MutableMapping
from html import escape

import jwt
from cachetools import TTLCache
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    construct_redirect_uri,
)
from mcp.server.auth.routes import cors_middleware, create_auth_routes
from mcp.server.auth.settings import ClientRegistrationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl, AnyUrl
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from travel_mcp.auth import BOOK, SEARCH
from travel_mcp.serving.addresses import is_loopback
from wirelab.processes.background import Server, start_server

Asked = tuple[OAuthClientInformationFull, AuthorizationParams]
CODE_SECONDS = 600
TOKEN_SECONDS = 3600
NOTEBOOK = OAuthClientInformationFull(
    client_id="notebook",
    client_name="Your notebook",
    redirect_uris=[AnyUrl("http://127.0.0.1/callback")],
    token_endpoint_auth_method="none",
    scope=f"{SEARCH} {BOOK}",
)
PAGE = """<h1>Teaching issuer: it asks for no password</h1>
<p>{client} wants {scopes} at {resource}</p>
<form method="post">Your name: <input name="user"> <button>Allow</button></form>"""


class LocalSite(OAuthClientInformationFull):
    """A client on this machine, whose port is not known in advance (RFC 8252, section 7.3)."""

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        portless = redirect_uri and AnyUrl(str(redirect_uri).replace(f":{redirect_uri.port}/", "/", 1))
        registered = super().validate_redirect_uri(portless)
        return redirect_uri or registered


CARHIRE = LocalSite(  # lesson 20's page for linking an account
    client_id="carhire",
    client_name="CarHire",
    redirect_uris=[AnyUrl("http://127.0.0.1/link/back")],
    token_endpoint_auth_method="none",
    scope=BOOK,
)


class TeachingIssuer(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, url: str) -> None:
        self.url = url
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(16)
        self.clients = {client.client_id: client for client in (NOTEBOOK, CARHIRE)}
        self.waiting: MutableMapping[str, Asked] = TTLCache(1000, CODE_SECONDS)
        self.codes: MutableMapping[str, AuthorizationCode] = TTLCache(1000, CODE_SECONDS)

    async def metadata(self, request: Request) -> Response:
        """In place of the SDK's own document, which has no room for `jwks_uri`."""
        return JSONResponse(
            {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "registration_endpoint": f"{self.url}/register",
                "jwks_uri": f"{self.url}/keys",
                "scopes_supported": [SEARCH, BOOK],
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code"],
                "token_endpoint_auth_methods_supported": ["none"],
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": True,
            }
        )

    async def keys(self, request: Request) -> Response:
        public = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return JSONResponse({"keys": [public | {"kid": self.key_id, "alg": "ES256", "use": "sig"}]})

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        if not all(is_loopback(uri.host) for uri in client_info.redirect_uris or []):
            raise RegistrationError("invalid_redirect_uri", "The teaching issuer redirects only to loopback.")
        client_info.scope = NOTEBOOK.scope
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if not params.resource:
            raise AuthorizeError("invalid_target", "Say which server the token is for, in `resource`.")
        ticket = secrets.token_hex(16)
        self.waiting[ticket] = client, params
        return f"{self.url}/consent/{ticket}"

    async def consent(self, request: Request) -> Response:
        """The page where a real issuer would ask for a password, and its answer."""
        user = (await request.form()).get("user")
        if (ticket := request.path_params["ticket"]) not in self.waiting:
            return PlainTextResponse("This sign-in has been used, or has expired. Start again at /authorize.", 400)
        client, params = self.waiting[ticket]
        scopes = params.scopes or []
        if not user or not isinstance(user, str):
            words = {"client": client.client_name, "scopes": " and ".join(scopes), "resource": params.resource}
            return HTMLResponse(PAGE.format_map({name: escape(text or "(none)") for name, text in words.items()}))
        del self.waiting[ticket]
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=code,
            scopes=scopes,
            subject=user,
            client_id=client.client_id,
            expires_at=time.time() + CODE_SECONDS,
        )
        back = construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=self.url)
        return RedirectResponse(back, 303)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        grant = self.codes.pop(authorization_code.code)  # a code works once
        now, scope = int(time.time()), " ".join(grant.scopes)
        claims = {"iss": self.url, "sub": grant.subject, "aud": grant.resource, "scope": scope}
        claims_of_use = {"client_id": client.client_id, "iat": now, "exp": now + TOKEN_SECONDS}
        token = jwt.encode(claims | claims_of_use, jwt.Key.load(self.key, "ES256"), headers={"kid": self.key_id})
        return OAuthToken(access_token=token, expires_in=TOKEN_SECONDS, scope=scope)


def create_app(url: str) -> Starlette:
    issuer = TeachingIssuer(url)  # type: ignore[abstract]  # it issues no refresh tokens, and revokes nothing
    routes = [
        Route("/.well-known/oauth-authorization-server", cors_middleware(issuer.metadata, ["GET"])),
        Route("/keys", issuer.keys),
        Route("/consent/{ticket}", issuer.consent, methods=["GET", "POST"]),
        *create_auth_routes(issuer, AnyHttpUrl(url), None, ClientRegistrationOptions(enabled=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(TrustedHostMiddleware, ["127.0.0.1"])])


def start_issuer() -> Server:
    """Start the teaching issuer in the background. Its address is the `origin` of what this returns."""
    server = start_server(__file__, quiet=True)  # it is no MCP server, so the usual line would mislead
    print(f"{'Issuer':<14} {server.origin}  (for teaching only: it signs in anybody)")
    return server
