"""Runs the application on a port."""

import re
import secrets
import socket
from collections.abc import Callable, Collection
from contextlib import suppress

import uvicorn

from sgplatform.errors import InputError
from sgplatform.store import Store
from sgplatform.web.app import create_app
from sgplatform.web.guard import is_loopback


def serve(
    store: Store,
    *,
    host: str = "127.0.0.1",
    port: int = 8765,
    token: str | None = None,
    no_token: bool = False,
    allowed_hosts: Collection[str] = (),
    profile: str | None = None,
    device: str | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the browser until Ctrl-C. `on_ready` gets the address to open; port 0 picks a free one.

    It asks for `token`, or a random one. `no_token` lets in every account of this machine, and no other.
    """
    if token and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise InputError("a token is 16 or more letters, digits and signs of - _ . ~")
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if no_token and (token or allowed_hosts or not is_loopback(address)):
            raise InputError(
                "only a server on loopback, with no token or other host given, can do without one"
            )
        token = None if no_token else token or secrets.token_urlsafe(24)
        name = socket.gethostname() if address in ("0.0.0.0", "::") else host if token else address
        app = create_app(
            store, token=token, allowed_hosts=[name, *allowed_hosts], profile=profile, device=device
        )
        # No access log, since an address may hold the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=2
        )
        on_ready(f"http://{f'[{name}]' if ':' in name else name}:{port}/{f'?token={token}' if token else ''}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}; see --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an ACK
    return listener
