"""Prefect's own application behind a guard: python -m flywheel.flows.prefect_server LISTENING_SOCKET."""

import base64
import os
import socket
import sys

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from flywheel.access.logins import LINK_PARAMETER, follows_link
from flywheel.access.origins import is_foreign
from flywheel.access.peers import is_other_user

# Prefect's page keeps its login in local storage, which unlike a cookie belongs to one port.
_SIGN_IN = '<!doctype html><script>localStorage.setItem("prefect-password", "{}"); location.replace("/")</script>'
_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Frame-Options": "DENY"}


def guarded(app: ASGIApp, login: str) -> ASGIApp:
    """Prefect checks the login itself, and has no check of Host or Origin."""

    def answerer(scope: Scope) -> ASGIApp:
        if scope["type"] == "lifespan":
            return app
        if is_foreign(scope) or is_other_user(scope):
            refusal = PlainTextResponse("This server answers only its owner, as localhost or 127.0.0.1.\n", 403)
            return refusal if scope["type"] == "http" else WebSocketClose()
        request = HTTPConnection(scope)
        return _sign_in(request, login) if scope["type"] == "http" and LINK_PARAMETER in request.query_params else app

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        await answerer(scope)(scope, receive, send)

    return guard


def _sign_in(request: HTTPConnection, login: str) -> Response:
    if not follows_link(request, login):
        return PlainTextResponse("Open the whole address that `flywheel serve` printed.\n", 401)
    return HTMLResponse(_SIGN_IN.format(base64.b64encode(login.encode()).decode()), headers=_PRIVATE)


def main(listener: socket.socket) -> None:
    from prefect.server.api.server import create_app

    config = uvicorn.Config(
        guarded(create_app(final=True), os.environ["PREFECT_SERVER_API_AUTH_STRING"]),
        log_level="warning",
        access_log=False,  # an address may be the sign-in link
        proxy_headers=False,  # or a header could choose whose connection this is
    )
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
