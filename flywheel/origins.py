"""Telling a request from this machine's own tools and pages from one that a foreign web page made."""

import ipaddress
from urllib.parse import urlsplit


def names_loopback(host: str) -> bool:
    """Of a Host header. A site can point its own name at 127.0.0.1, but its requests still carry that name."""
    try:
        name = urlsplit("//" + host).hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def is_cross_origin(host: str, origin: str | None) -> bool:
    """Of the Host and Origin headers. Only browsers send an Origin, and a page cannot choose its own."""
    return origin is not None and origin.lower().partition("://")[2] != host.lower()
