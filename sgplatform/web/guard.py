"""Decides who may talk to the server, and what a browser may do with its answers."""

import ipaddress
import secrets
from collections.abc import Collection
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_JSON_BYTES = 1 << 20
MOST_UPLOAD_BYTES = 64 << 20
UPLOAD_PATH = "/api/uploads"

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    """Without a token, only loopback names are answered. With one, also addresses and the given `hosts`."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str]) -> None:
        self._app, self._token, self._hosts = app, token, {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                if not any(name == b"cache-control" for name, _ in message["headers"]):
                    message["headers"].append((b"cache-control", b"private, no-cache"))
            await send(message)

        request = Request(scope)
        answer = self._check_site(request) or self._check_token(request) or self._app
        return await answer(scope, _limited(request, receive), send_with_headers)

    def _check_site(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        name = (host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host).strip("[]")
        # Another site can point a name of its own at this machine, and would then be of the same origin.
        if not (is_loopback(name) or (self._token and (name in self._hosts or _is_address(name)))):
            return _refusal(403, f"this server does not answer to the name {name}; see --allow-host")
        follows_link = (
            request.method == "GET"
            and headers.get("sec-fetch-dest") == "document"
            and not request.scope["path"].startswith("/api/")
        )
        own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        own_site = headers.get("sec-fetch-site") in (None, "same-origin", "none")
        if not (own_origin and (own_site or follows_link)):
            return _refusal(403, "requests from other sites are refused")
        return None

    def _check_token(self, request: Request) -> Response | None:
        if not self._token:
            return None
        cookie = f"sgp-token-{request.scope['server'][1]}"  # browsers share cookies among a host's ports
        if self._is_token(request.query_params.get("token", "")):
            # Relative, to keep a proxy's scheme. It also takes the token out of the address bar.
            rest = request.url.remove_query_params("token")
            response = RedirectResponse(f"/{rest.path.lstrip('/')}?{rest.query}".rstrip("?"), 303)
            response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or self._is_token(request.cookies.get(cookie, "")):
            return None
        return _refusal(401, "a token is needed: open the address that `sgp serve` printed")

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), (self._token or "").encode())


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def _limited(request: Request, receive: Receive) -> Receive:
    """Refuses a body by its declared size before reading it, and else as soon as it is too long."""
    most = MOST_UPLOAD_BYTES if request.scope["path"] == UPLOAD_PATH else MOST_JSON_BYTES
    declared, received = int(request.headers.get("content-length", 0)), 0

    async def counting() -> Message:
        nonlocal received
        if declared <= most:
            message = await receive()
            if (received := received + len(message.get("body", b""))) <= most:
                return message
        raise HTTPException(413, f"the upload is larger than the limit of {most >> 20} MB")

    return counting
