"""API access control: `Host` header allow list, and authentication by token or by user."""

import os
import socket
from collections.abc import Collection, Sequence
from hmac import compare_digest
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from pyscheduler.api.responses import build_error_response
from pyscheduler.system.socket_owner import find_socket_owner

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_INVALID_TOKEN_MESSAGE = "missing or invalid token; send `Authorization: Bearer TOKEN`"
_OTHER_USER_MESSAGE = (
    "this server has no token, so it answers only its own user and root; "
    "start it with --token-file to serve other users"
)


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or "localhost".

    Other host names are not resolved, because their DNS records can change.
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def format_url_host(host: str) -> str:
    return f"[{host}]" if ":" in host and not host.startswith("[") else host


def build_allowed_hosts(bind_host: str, extra_hosts: Sequence[str]) -> list[str]:
    """Return the `Host` header values to accept for a server bound to `bind_host`.

    The list prevents DNS rebinding on loopback. Other addresses require a token, so they accept any
    host unless `extra_hosts` is given.
    """
    if not extra_hosts and not is_loopback(bind_host):
        return ["*"]
    return [*_LOOPBACK_HOSTS, *map(format_url_host, [bind_host, *extra_hosts])]


def can_identify_peer_users(listener: socket.socket) -> bool:
    """Return whether the user of a connection to the loopback `listener` can be determined."""
    with socket.create_connection(listener.getsockname()[:2]) as client:
        return find_socket_owner(client.getsockname()[:2], client.getpeername()[:2]) == os.geteuid()


class AuthMiddleware:
    """Require `token`. With no token, accept only connections from this user and root."""

    def __init__(self, app: ASGIApp, token: str | None, public_paths: Collection[str]) -> None:
        self._app, self._token, self._public_paths = app, token, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and not self._is_authorized(scope):
            error_message = _INVALID_TOKEN_MESSAGE if self._token else _OTHER_USER_MESSAGE
            app = build_error_response(401, error_message, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        if scope["path"] in self._public_paths:
            return True
        if not self._token:
            client, server = scope.get("client"), scope.get("server")
            return bool(
                client and server and find_socket_owner(client, server) in (0, os.geteuid())
            )
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        is_valid_token = compare_digest(token.strip().encode("latin-1"), self._token.encode())
        return is_valid_token and scheme.lower() == "bearer"
