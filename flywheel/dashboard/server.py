"""The dashboard's process."""

import os
import signal
import sys
from contextlib import suppress

import uvicorn

from flywheel.dashboard.access import SHORTEST_TOKEN, TOKEN_VARIABLE, Token
from flywheel.dashboard.app import build_app
from flywheel.errors import FlywheelError
from flywheel.listening import is_loopback, listen, place_of
from flywheel.progress import say
from flywheel.workspace import Workspace

_HOW_TO_MAKE_ONE = f"Set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 32`."


def serve_dashboard(workspace: Workspace, host: str, port: int) -> None:
    """Run until SIGINT or SIGTERM."""
    token = token_for(host)
    # A page gives up the interpreter in each of its many numpy calls, and would wait 5 ms each time for the refresh.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, port, "dashboard") as listener:
        server = server_of(workspace, token)
        say("Dashboard: http://{}:{}".format(*place_of(listener)))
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
    if not secret and not is_loopback(host):
        raise FlywheelError(f"{host} is not a loopback address, so visitors must show a token. {_HOW_TO_MAKE_ONE}")
    return Token(secret) if secret else None
