"""`pysched serve`: the HTTP API."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import print_line
from pyscheduler.errors import PyschedError
from pyscheduler.workspace.workspace import Workspace

_TOKEN = re.compile(r"[!-~]+")
_TOKEN_HINT = "set $PYSCHED_TOKEN, or pass --token-file"
_HOST_NAME = re.compile(r"(\*\.)?[\w.-]+|\[?[0-9a-fA-F]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*\]?")


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    show_default=True,
    help="0 selects a free port.",
)
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file with the bearer token that clients must send. Default: $PYSCHED_TOKEN.",
)
@click.option(
    "--allow-host",
    "host_names",
    metavar="NAME",
    multiple=True,
    help="Accept this Host header too, as behind a proxy. May be repeated.",
)
@options.add_workspace_options
def serve_command(
    host: str, port: int, token_file: Path | None, host_names: tuple[str, ...], workspace: Workspace
) -> None:
    """Serve the forecast, the runs and the status as JSON over HTTP.

    It is read-only, and never serves commands, environments or logs. With no token it listens
    only on loopback, and answers only your user and root.
    """
    import uvicorn

    from pyscheduler.api.app import create_app
    from pyscheduler.api.auth import (
        build_allowed_hosts,
        can_identify_peer_users,
        format_url_host,
        is_loopback,
    )

    host, token = host.strip("[]"), _read_token(token_file)
    if not token and not is_loopback(host):
        raise PyschedError(
            f"--host {host!r} is reachable from other machines, so it needs a token; {_TOKEN_HINT}"
        )
    for name in filter(None, [host, *host_names]):
        if not _HOST_NAME.fullmatch(name):
            raise PyschedError(f"{name!r} is not a valid host name; omit any scheme or port")
    app = create_app(workspace, build_allowed_hosts(host, host_names), token)
    with _open_listener(host, port) as listener, suppress(KeyboardInterrupt):
        if not token and not can_identify_peer_users(listener):
            raise PyschedError(
                f"this system does not report which user connects, so the server needs a "
                f"token; {_TOKEN_HINT}"
            )
        url = f"http://{format_url_host(host)}:{listener.getsockname()[1]}"
        print_line(f"Serving on {url}", err=True)
        settings = uvicorn.Config(
            app,
            ws="none",
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=5,
            proxy_headers=False,  # X-Forwarded-For must not replace the peer's address
        )
        uvicorn.Server(settings).run([listener])


def _read_token(file: Path | None) -> str | None:
    """Read the token from `file` or `$PYSCHED_TOKEN`. An argument would be visible in `ps`."""
    token = file.read_text("latin-1") if file else os.environ.get("PYSCHED_TOKEN")
    if token is not None and not _TOKEN.fullmatch(token := token.strip()):
        token_source = file or "$PYSCHED_TOKEN"
        raise PyschedError(f"{token_source} must contain a token: printable ASCII, with no spaces")
    return token


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0].lower()
        raise PyschedError(f"cannot listen on {host} port {port}: {reason}") from None
    # Connections inherit TCP_NODELAY. Without it, each keep-alive response is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
