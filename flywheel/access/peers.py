"""Which user of this machine is at the other end of a connection. Linux tells, as `ss -e` shows."""

import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Mapping
from typing import Any

# From sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_UID_AND_INODE = struct.Struct("=80xII")
_HUNG_UP = -1


def peer_user(scope: Mapping[str, Any]) -> int | None:
    """The user id behind an ASGI request. None if it comes from another machine, or the system does not say."""
    if sys.platform != "linux":
        return None
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_question(scope["client"], scope["server"]))
            reply = kernel.recv(8192)
    except (OSError, ValueError):
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    user, inode = _UID_AND_INODE.unpack_from(reply)
    return int(user) if inode else _HUNG_UP  # a closed socket is listed as root's


def is_other_user(scope: Mapping[str, Any]) -> bool:
    """Root can read the workspace anyway, and runs some port forwarders."""
    return peer_user(scope) not in (None, 0, os.getuid())


def _question(client: tuple[str, int], server: tuple[str, int]) -> bytes:
    source, target = ipaddress.ip_address(client[0]), ipaddress.ip_address(server[0])
    if not source.is_loopback:
        raise ValueError("not a connection over loopback")
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    body = (
        struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
        + struct.pack("!HH16s16s", client[1], server[1], source.packed, target.packed)
        + struct.pack("=III", 0, _ANY, _ANY)
    )
    return _HEADER.pack(_HEADER.size + len(body), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + body
