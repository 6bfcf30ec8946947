"""The logins of the workspace's own servers. They come from its key, so no file holds them and nobody types them."""

import hmac

from starlette.requests import HTTPConnection

from flywheel.access.keys import Key
from flywheel.access.peers import is_other_user

LINK_PARAMETER = "login"


def dashboard_token(key: Key) -> str:
    return key.derive("dashboard token").hex()


def prefect_login(key: Key) -> str:
    """As PREFECT_API_AUTH_STRING takes it."""
    return f"flywheel:{key.derive('prefect password').hex()}"


def sign_in_link(address: str, secret: str) -> str:
    return f"{address}/?{LINK_PARAMETER}={_link_code(secret)}"


def follows_link(request: HTTPConnection, secret: str) -> bool:
    """A terminal hands a link to the browser as an argument, which every user can see. So it works for us alone."""
    offered = request.query_params.get(LINK_PARAMETER, "")
    return is_same_secret(offered, _link_code(secret)) and not is_other_user(request.scope)


def signature(secret: str, purpose: str) -> str:
    return Key(_bytes(secret)).derive(purpose).hex()


def is_same_secret(one: str, other: str) -> bool:
    return hmac.compare_digest(_bytes(one), _bytes(other))


def _link_code(secret: str) -> str:
    return signature(secret, "sign-in link")[:32]


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
