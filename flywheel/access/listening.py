"""The socket of a server that is ours: the receiver or the dashboard."""

import ipaddress
import os
import socket

from flywheel.core.errors import FlywheelError


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(_resolve(host)[1]).is_loopback


def listen(host: str, port: int, section: str) -> socket.socket:
    """`section` is where flywheel.toml sets the port."""
    family, address = _resolve(host)
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except OSError as error:
        raise FlywheelError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. "
            f"Give another --port, or set `port` under [{section}]."
        ) from None
    # Headers and body leave in two writes, and Nagle's algorithm would hold the second back for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def place_of(listener: socket.socket) -> tuple[str, int]:
    """Its host as a URL writes it, and its port."""
    address, port, *_ = listener.getsockname()
    return f"[{address}]" if listener.family == socket.AF_INET6 else address, port


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise FlywheelError(f"'{host}' is not an address. Give one of this machine's, such as 127.0.0.1.") from None
    family, *_, address = min(found, key=lambda item: item[0] != socket.AF_INET)
    return family, str(address[0])
