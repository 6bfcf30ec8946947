"""The dashboard's process."""

import os
import secrets
import signal
import sys
from contextlib import suppress

import uvicorn

from flywheel.access.listening import is_loopback, listen, place_of
from flywheel.access.logins import dashboard_token, sign_in_link
from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.dashboard.access import SHORTEST_TOKEN, TOKEN_VARIABLE, Token
from flywheel.dashboard.app import build_app
from flywheel.workspace import Workspace

_HOW_TO_MAKE_ONE = f"Set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 32`."


def serve_dashboard(workspace: Workspace, host: str, port: int) -> None:
    """Run until SIGINT or SIGTERM."""
    token = token_for(workspace, host)
    # A page gives up the interpreter in each of its many numpy calls, and would wait 5 ms each time for the refresh.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, port, "dashboard") as listener:
        server = server_of(workspace, token)
        address = "http://{}:{}".format(*place_of(listener))
        # Where a team shares a token, this line often goes to a log.
        say(f"Dashboard: {address if token.is_shared else sign_in_link(address, token.secret)}")
        server.run([listener])


def server_of(workspace: Workspace, token: Token) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(workspace, token),
        log_config=None,
        access_log=False,  # an address may hold the words of a search
        proxy_headers=False,  # or a header could choose whose connection this is
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def token_for(workspace: Workspace, host: str) -> Token:
    if secret := shared_secret():
        return Token(secret)
    if not is_loopback(host):
        raise FlywheelError(f"{host} is not a loopback address, so visitors must show a token. {_HOW_TO_MAKE_ONE}")
    try:
        return Token(dashboard_token(workspace.key), is_shared=False)
    except (FlywheelError, OSError):  # the pages need no key, so a login that ends with this process will do
        return Token(secrets.token_hex(32), is_shared=False)


def shared_secret() -> str:
    """Empty unless the environment has one."""
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    if secret and len(secret) < SHORTEST_TOKEN:
        raise FlywheelError(f"the dashboard's token has under {SHORTEST_TOKEN} characters. {_HOW_TO_MAKE_ONE}")
    return secret
