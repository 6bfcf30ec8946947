"""The dashboard's process."""

import ipaddress
import os
import signal
import socket
from contextlib import suppress

import uvicorn

from flywheel.dashboard.access import SHORTEST_TOKEN, TOKEN_VARIABLE, Token
from flywheel.dashboard.app import build_app
from flywheel.errors import FlywheelError
from flywheel.progress import say
from flywheel.workspace import Workspace

_HOW_TO_MAKE_ONE = f"Set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 32`."


def serve_dashboard(workspace: Workspace, host: str, port: int) -> None:
    """Run until SIGINT or SIGTERM."""
    token = token_for(host)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _listen(host, port) as listener:
        server = server_of(workspace, token)
        say(f"Dashboard: http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])


def server_of(workspace: Workspace, token: Token | None) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(workspace, token),
        log_config=None,
        access_log=False,  # an address may hold the words of a search
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def token_for(host: str) -> Token | None:
    """The token, which only loopback can do without."""
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    if secret and len(secret) < SHORTEST_TOKEN:
        raise FlywheelError(f"the dashboard's token has under {SHORTEST_TOKEN} characters. {_HOW_TO_MAKE_ONE}")
    if not secret and not _address(host).is_loopback:
        raise FlywheelError(f"{host} is not a loopback address, so visitors must show a token. {_HOW_TO_MAKE_ONE}")
    return Token(secret) if secret else None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(host if ":" in host else socket.gethostbyname(host))
    except (ValueError, OSError):
        raise FlywheelError(f"'{host}' is not an address. Give one of this machine's, such as 127.0.0.1.") from None


def _listen(host: str, port: int) -> socket.socket:
    address = _address(host)
    try:
        listener = socket.create_server(
            (str(address), port), family=socket.AF_INET6 if address.version == 6 else socket.AF_INET
        )
    except OSError as error:
        raise FlywheelError(
            f"the dashboard cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. "
            "Give another --port, or set [dashboard] port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
