"""Sends what is waiting when the process is told to stop, and then lets the signal do what it would have done.

A handler that the application has set in Python is wrapped. Replacing the default action in the same way would change
how the application exits: libraries look for it, or call the handler they replaced, and no Python handler runs while
the main thread is in C. Nor can another thread set one. So for the rest this works below Python: `faulthandler`
supplies a C handler that writes to a socket, and a thread reads that.
"""

import ctypes
import faulthandler
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_POLL_SECONDS = 0.5
_ACTION_BYTES = 256  # more than any system's `struct sigaction`, which is only ever copied


@dataclass(frozen=True)
class _Wrapped:
    prepare: Callable[[], None]
    handler: Callable[[int, Any], Any]

    def __call__(self, number: int, frame: Any) -> Any:
        self.prepare()
        return self.handler(number, frame)


class SignalWatch:
    """Calls `prepare` on a signal, and then passes the signal on. POSIX only."""

    def __init__(self, number: int, prepare: Callable[[], None], *, python_handles_signals: bool) -> None:
        self._number = number
        self._python_handles_signals = python_handles_signals
        self._prepare = prepare
        self._sigaction = ctypes.PyDLL(None).sigaction
        self._ours = self._theirs = b""
        self._pid = 0
        # A child must not inherit a handler that writes to its parent's socket.
        os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork)

    def start(self) -> None:
        """Get in front of the current handler. Call it again when that changes."""
        if self._pid != os.getpid():
            self._lock = threading.RLock()
            self._reader, self._writer = socket.socketpair()
            self._writer.setblocking(False)
            self._reader.settimeout(_POLL_SECONDS)
            self._is_wanted = self._has_passed_on = False
            threading.Thread(target=self._run, name="flywheel-signals", daemon=True).start()
            before = self._swap(None)
            faulthandler.register(self._number, self._writer, all_threads=False)
            self._ours = self._ours or self._swap(before)
            self._pid = os.getpid()
        with self._lock:
            self._is_wanted = True
            self._wrap()
            self._step_in()

    def stop(self) -> None:
        if self._pid == os.getpid():
            with self._lock:
                self._is_wanted = False
                self._step_out()
                self._pass_on()

    def _run(self) -> None:
        while True:
            try:
                self._reader.recv(1, socket.MSG_PEEK)
            except TimeoutError:
                self._step_in()
                continue
            try:
                self._prepare()
            finally:
                self._pass_on()
            time.sleep(_POLL_SECONDS)
            with self._lock:
                self._take_signal()  # not a new one: a handler in C may have called ours, as the one it replaced
                self._has_passed_on = False
                self._step_in()

    def _pass_on(self) -> None:
        with self._lock:
            if not self._has_passed_on and self._take_signal():
                self._has_passed_on = True
                self._step_out()
                os.kill(os.getpid(), self._number)

    def _take_signal(self) -> bool:
        with suppress(BlockingIOError):
            return bool(os.read(self._reader.fileno(), 2**20))
        return False

    def _wrap(self) -> None:
        handler = signal.getsignal(self._number)
        is_main_thread = threading.current_thread() is threading.main_thread()
        if self._python_handles_signals and is_main_thread and callable(handler) and not self._is_wrapped():
            self._step_out()
            action = self._swap(None)
            with suppress(ValueError):  # not the main interpreter
                signal.signal(self._number, _Wrapped(self._prepare, handler))
                self._swap(action)  # with the flags that it had

    def _is_wrapped(self) -> bool:
        return isinstance(signal.getsignal(self._number), _Wrapped)

    def _step_in(self) -> None:
        with self._lock:
            is_behind = _handler(self._swap(None)) not in (_handler(self._ours), signal.SIG_IGN)
            if is_behind and self._is_wanted and not self._has_passed_on and not self._is_wrapped():
                self._theirs = self._swap(self._ours)

    def _step_out(self) -> None:
        if _handler(self._swap(None)) == _handler(self._ours):
            replaced = self._swap(self._theirs)
            if _handler(replaced) != _handler(self._ours):  # the application has just set its own
                self._swap(replaced)

    def _before_fork(self) -> None:
        if self._pid == os.getpid():
            self._lock.acquire()
            self._step_out()

    def _after_fork(self) -> None:
        if self._pid == os.getpid():
            self._step_in()
            self._lock.release()

    def _swap(self, action: bytes | None) -> bytes:
        """Set the signal's action, unless it is None, and return the one that it had."""
        previous = ctypes.create_string_buffer(_ACTION_BYTES)
        self._sigaction(self._number, action, previous)
        return previous.raw


def _handler(action: bytes) -> int:
    """The address of the handler, which is the first field."""
    return ctypes.c_size_t.from_buffer_copy(action).value
