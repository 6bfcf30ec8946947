"""A seccomp filter for the system calls that would get round namespaces and limits."""

import errno
import platform
import socket
import struct

from flywheel.core.errors import FlywheelError

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on those two.
_SOCKET, _CLONE, _UNSHARE = (41, 198), (56, 220), (272, 97)
_ABSENT = {
    # Memory that belongs to no process, and so would not be counted.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    # The user's keyrings, which no namespace hides.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # A filter cannot read what these are asked to do. Programs fall back on the older calls.
    "clone3": (435, 435),
    "io_uring_setup": (425, 425),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_X32_CALLS, _CLONE_NEWUSER, _AF_NETLINK = 0x40000000, 0x10000000, 16
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)

_Instruction = tuple[int, int, int, int]  # the operation, how many to skip if true and if false, and its operand


def _fail(code: int) -> _Instruction:
    return _RETURN, 0, 0, 0x00050000 | code


def _if_equal(value: int, *then: _Instruction) -> list[_Instruction]:
    return [(_IF_EQUAL, 0, len(then), value), *then]


def seccomp_filter() -> bytes:
    if (machine := platform.machine()) not in _ARCHITECTURES:
        raise FlywheelError(f"The sandbox does not know the processor {machine}. Use {' or '.join(_ARCHITECTURES)}.")
    column, absent = list(_ARCHITECTURES).index(machine), _fail(errno.ENOSYS)
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, _ARCHITECTURES[machine]), absent]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32_CALLS), absent]
    for numbers in _ABSENT.values():
        program += _if_equal(numbers[column], absent)
    load = (_LOAD, 0, 0, _FIRST_ARGUMENT)
    # In a user namespace of its own, a process could mount a file system of any size.
    for numbers in (_CLONE, _UNSHARE):
        program += _if_equal(numbers[column], load, (_IF_ANY_BIT, 0, 1, _CLONE_NEWUSER), _fail(errno.EPERM), _ALLOW)
    # A network namespace does not confine every family of sockets.
    families = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, _AF_NETLINK)
    allowed = [step for family in families for step in _if_equal(family, _ALLOW)]
    program += _if_equal(_SOCKET[column], load, *allowed, _fail(errno.EAFNOSUPPORT))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in [*program, _ALLOW])
