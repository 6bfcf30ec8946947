"""One end of the RPC channel between the tests and the work. Either may call the other, and calls may nest."""

import copy
import json
import operator
import socket
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from .codec import Codec

# What either side may ask of the other. The work's side does more: see work_operations.py.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "iter": iter,
    "len": len,
    "getitem": operator.getitem,
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "call": lambda target, arguments, options: target(*arguments, **dict(options)),
    "method": lambda target, name, *arguments: getattr(type(target), name)(target, *arguments),
    "contains": operator.contains,
    "equals": lambda one, other: one.__eq__(other),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}


class Peer:
    def __init__(self, channel: socket.socket, sign: int) -> None:
        """The two ends have opposite signs, with which they number their objects."""
        self._channel, self._reader = channel, channel.makefile("rb")
        self._turn = threading.RLock()
        self._depth = 0
        self.codec = Codec(self.ask, sign)

    def ask(self, operation: str, *arguments: Any) -> Any:
        with self._turn:
            self._depth += 1
            try:
                self._send(operation, arguments)
                while (message := self._receive())[0] not in ("return", "raise"):
                    self._answer(*message)
            finally:
                self._depth -= 1
            if not self._depth and self.codec.sign > 0:
                self.codec.trim_watched()
        if message[0] == "raise":
            raise message[1]
        return message[1]

    def serve(self) -> None:
        while True:
            self._answer(*self._receive())
            self.codec.trim_watched()

    def perform(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        return _OPERATIONS[operation](*arguments)

    def updates(self, message: Any) -> Any:
        """What goes along with a message, such as printed text."""
        raise NotImplementedError

    def apply_updates(self, updates: Any) -> None:
        raise NotImplementedError

    def on_loss(self) -> NoReturn:
        raise ConnectionError("the other side has gone")

    def _answer(self, operation: str, arguments: Any) -> None:
        try:
            self._send("return", self.perform(operation, arguments))
        except BaseException as error:
            self._send("raise", error)

    def _send(self, kind: str, value: Any) -> None:
        message = self.codec.pack(value)
        try:
            self._channel.sendall(json.dumps([kind, message, self.updates(value)]).encode() + b"\n")
        except OSError:
            self.on_loss()

    def _receive(self) -> tuple[str, Any]:
        try:
            kind, message, updates = json.loads(self._reader.readline())
            value = self.codec.unpack(message)
        except Exception:
            self.on_loss()
        self.apply_updates(updates)
        if kind == "raise" and not isinstance(value, BaseException):
            self.on_loss()
        return kind, value
