"""Telling a request from this machine's own tools and pages from one that a foreign web page made.

The Argilla server runs this file in a venv of its own, so it imports only the standard library.
"""

import ipaddress
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit


def names_loopback(host: str) -> bool:
    """Of a Host header. A site can point its own name at 127.0.0.1, but its requests still carry that name."""
    return loopback_host("//" + host) is not None


def loopback_host(url: str) -> str | None:
    """The URL's host, if that is this machine."""
    try:
        name = urlsplit(url.strip()).hostname or ""
        return name if name == "localhost" or ipaddress.ip_address(name).is_loopback else None
    except ValueError:
        return None


def is_cross_origin(host: str, origin: str | None) -> bool:
    """Of the Host and Origin headers. Only browsers send an Origin, and a page cannot choose its own."""
    return origin is not None and origin.lower().partition("://")[2] != host.lower()


def is_foreign(scope: Mapping[str, Any], public_host: str = "") -> bool:
    """Of an ASGI request or websocket, to a server that is meant for this machine, and for its proxy's name if any."""
    headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
    host = headers.get(b"host", "")
    is_public = bool(public_host) and re.sub(r":\d+\Z", "", host).strip("[]").lower() == public_host
    return not (is_public or names_loopback(host)) or is_cross_origin(host, headers.get(b"origin"))
