"""Who may see the pages: the holder of the token, or without one, a browser on this machine."""

import hmac
import ipaddress
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.requests import Request

TOKEN_VARIABLE = "FLYWHEEL_DASHBOARD_TOKEN"
SHORTEST_TOKEN = 16  # too long to guess, so attempts need no limit
COOKIE = "flywheel_session"
SESSION_SECONDS = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Token:
    secret: str = field(repr=False)

    def is_same(self, offered: str) -> bool:
        return _same(offered.strip(), self.secret)

    def new_session(self) -> str:
        """A cookie's value. It does not reveal the token, and ends when its time is up or the token changes."""
        return self._session(str(int(time.time()) + SESSION_SECONDS))

    def admits(self, request: Request) -> bool:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_same(offered):
            return True
        cookie = request.cookies.get(COOKIE, "")
        end = cookie.partition(".")[0]
        return _same(cookie, self._session(end)) and int(end) > time.time()

    def _session(self, end: str) -> str:
        return f"{end}.{hmac.new(_bytes(self.secret), _bytes(f'session until {end}'), 'sha256').hexdigest()}"


def names_loopback(request: Request) -> bool:
    """A site can point its own name at 127.0.0.1 and so read from it, but its requests still carry that name."""
    try:
        host = urlsplit("//" + request.headers.get("host", "")).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(_bytes(one), _bytes(other))


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
