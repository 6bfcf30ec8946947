"""The web application: the guard, the pages, and the few routes around them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import parse_qsl, urlencode

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from flywheel.access.logins import LINK_PARAMETER, follows_link
from flywheel.core.errors import describe_safely
from flywheel.dashboard.access import SESSION_SECONDS, TOKEN_VARIABLE, Token
from flywheel.dashboard.metrics import Metrics
from flywheel.dashboard.navigation import PAGES
from flywheel.dashboard.rendering import STATIC, render, stylesheet
from flywheel.dashboard.responses import MISSING, respond
from flywheel.dashboard.view import Visit
from flywheel.insights.live import Insights
from flywheel.workspace import Workspace

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would send "Origin: null"
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # erasure cannot reach a browser's cache
}
_LARGEST_FORM = 16_384


def build_app(workspace: Workspace, token: Token) -> Starlette:
    def show(request: Request) -> Response:
        page = PAGES.get(request.scope["path"], MISSING)
        query = {name: value for name, value in request.query_params.items() if value}
        return respond(page, Visit(workspace, insights, page.path, query))

    def measure(_: Request) -> Response:
        try:
            return Response(metrics.render(), media_type=CONTENT_TYPE_LATEST)
        except Exception as error:  # or the server would log its message
            return PlainTextResponse(f"{describe_safely(error)}\n", 500)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with insights.refreshing():
            yield

    insights = Insights(workspace)
    metrics = Metrics(workspace, insights)
    open_routes = [
        Route("/healthz", lambda _: JSONResponse({"status": "ok"})),
        _asset("style.css", stylesheet(), "text/css"),
        _asset("script.js", (STATIC / "script.js").read_text(encoding="utf-8"), "text/javascript"),
        _asset("logo.svg", (STATIC / "logo.svg").read_text(encoding="utf-8"), "image/svg+xml"),
        Route("/sign-in", partial(_sign_in, token), methods=["GET", "POST"]),
        Route("/sign-out", partial(_sign_out, token), methods=["POST"]),
    ]
    guard = partial(_guard, token, {route.path for route in open_routes})
    return Starlette(
        routes=[*open_routes, Route("/metrics", measure), Route("/{path:path}", show)],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard), Middleware(GZipMiddleware, compresslevel=3)],
        lifespan=lifespan,
    )


def _asset(name: str, content: str, media_type: str) -> Route:
    return Route(f"/static/{name}", lambda _: Response(content, media_type=media_type))


async def _guard(token: Token, open_paths: set[str], request: Request, go: RequestResponseEndpoint) -> Response:
    response: Response
    if token.refuses_site(request):
        message = (
            f"This dashboard answers no other site's page, and needs {TOKEN_VARIABLE} set to answer by any name but "
            "localhost or 127.0.0.1.\n"
        )
        response = PlainTextResponse(message, 403)
    elif LINK_PARAMETER in request.query_params:
        is_ours = not token.is_shared and follows_link(request, token.secret)
        response = _signed_in(token, request, "/") if is_ours else _form(token, 401, "That link does not sign you in.")
    elif request.scope["path"] in open_paths or token.admits(request):
        response = await go(request)
    elif "text/html" in request.headers.get("accept", ""):
        wanted = f"{request.scope['path']}?{request.query_params}".rstrip("?")
        response = RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)
    else:
        message = "Send the header 'Authorization: Bearer TOKEN', with what `flywheel token dashboard` prints.\n"
        response = PlainTextResponse(message, 401, {"WWW-Authenticate": "Bearer"})
    response.headers.update(_HEADERS)
    return response


async def _sign_in(token: Token, request: Request) -> Response:
    if request.method != "POST":
        return _form(token)
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            return PlainTextResponse("The form is too large to hold just a token.\n", 413)
    if not token.is_same(dict(parse_qsl(body.decode(errors="replace"))).get("token", "")):
        return _form(token, 401, "That is not the token.")
    wanted = request.query_params.get("next", "/")
    # Only to a page of ours, or a link to the form could send people anywhere.
    return _signed_in(token, request, wanted if wanted.partition("?")[0] in PAGES else "/")


def _form(token: Token, status: int = 200, problem: str = "") -> Response:
    return HTMLResponse(render("sign_in.html", is_shared=token.is_shared, problem=problem), status)


def _signed_in(token: Token, request: Request, page: str) -> Response:
    response, session = RedirectResponse(page, 303), token.new_session(request)
    is_https = request.headers.get("x-forwarded-proto", request.scope["scheme"]) == "https"
    response.set_cookie(token.cookie, session, SESSION_SECONDS, secure=is_https, httponly=True, samesite="lax")
    return response


def _sign_out(token: Token, _: Request) -> Response:
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(token.cookie)
    return response
