"""Who may see the pages: whoever shows the token, and a browser that has signed in."""

import time
from dataclasses import dataclass, field

from starlette.requests import Request

from flywheel.access.logins import is_same_secret, signature
from flywheel.access.origins import is_cross_origin, is_foreign
from flywheel.access.peers import peer_user

TOKEN_VARIABLE = "FLYWHEEL_DASHBOARD_TOKEN"
SHORTEST_TOKEN = 16  # too long to guess, so attempts need no limit
SESSION_SECONDS = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Token:
    secret: str = field(repr=False)
    is_shared: bool = True  # set in TOKEN_VARIABLE for a team. Otherwise it is the owner's, for this machine alone

    @property
    def cookie(self) -> str:
        """Its name. The ports of a host share cookies, and two dashboards must not sign each other out."""
        return f"flywheel_{signature(self.secret, 'cookie')[:12]}"

    def is_same(self, offered: str) -> bool:
        return is_same_secret(offered.strip(), self.secret)

    def new_session(self, request: Request) -> str:
        """A cookie's value. It does not reveal the token, and ends when its time is up or the token changes."""
        return self._session(str(int(time.time()) + SESSION_SECONDS), request)

    def admits(self, request: Request) -> bool:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_same(offered):
            return True
        cookie = request.cookies.get(self.cookie, "")
        end = cookie.partition(".")[0]
        return end.isdecimal() and is_same_secret(cookie, self._session(end, request)) and int(end) > time.time()

    def refuses_site(self, request: Request) -> bool:
        if not self.is_shared:
            return is_foreign(request.scope)
        # A proxy in front has any name and may rewrite Host, so the browser's own word counts too.
        headers = request.headers
        is_own_page = headers.get("sec-fetch-site") == "same-origin"
        return not is_own_page and is_cross_origin(headers.get("host", ""), headers.get("origin"))

    def _session(self, end: str, request: Request) -> str:
        # The browser also hands the cookie to another user's server on another port, so it names who signed in.
        return f"{end}.{signature(self.secret, f'session of {peer_user(request.scope)} until {end}')}"
