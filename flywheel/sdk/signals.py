"""Sends what is waiting when the process is told to stop, and then lets the signal do what it would have done.

The application's Python handler for SIGTERM is wrapped. The default action cannot be replaced in Python: libraries look
for it, and a Python handler never runs while the main thread is in C. So its C handler becomes libc's `alarm`, with
SA_RESETHAND. When the signal comes, the kernel puts the default action back and calls `alarm(signal number)`. A thread
sees the reset, sends, and raises the signal again. If that thread never gets the GIL, a second signal or the alarm
ends the process. No descriptor is involved.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_POLL_SECONDS = 0.1
_DEADLINE_SECONDS = 10  # longer than a shutdown and a send together
_SA_RESTART, _SA_RESETHAND = 0x10000000, 0x80000000
_IS_LAYOUT_KNOWN = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")


class _Action(ctypes.Structure):
    """Linux's `struct sigaction`. Elsewhere it is only copied."""

    _fields_ = (
        ("handler", ctypes.c_size_t),
        ("mask", ctypes.c_char * 128),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_size_t),
    )


@dataclass(frozen=True)
class _Wrapped:
    before: Callable[[], None]
    handler: Callable[[int, Any], Any]

    def __call__(self, number: int, frame: Any) -> Any:
        self.before()
        return self.handler(number, frame)


class SignalWatch:
    """Calls `send` on a signal, and then passes the signal on. POSIX only."""

    def __init__(self, number: int, send: Callable[[], None], *, is_uwsgi: bool) -> None:
        self._number = number
        self._send = send
        self._is_uwsgi = is_uwsgi  # whose C handlers exit at once, as the default action does
        self._wraps = number == signal.SIGTERM and not is_uwsgi  # a handler for SIGHUP means a reload
        self._libc = ctypes.PyDLL(None)
        self._alarm = ctypes.cast(self._libc.alarm, ctypes.c_void_p).value
        self._replaced: list[_Action] = []  # one while armed; `pop` lets only one thread disarm
        self._pid = 0
        self._is_active = False
        # `signal.signal` calls this, under whichever name it was imported.
        self._set_handler, _signal.signal = _signal.signal, self._on_set_handler
        os.register_at_fork(after_in_child=self._reset_after_fork)

    def start(self) -> None:
        if self._pid != os.getpid():
            self._reset_after_fork()
            threading.Thread(target=self._poll, name="flywheel-signals", daemon=True).start()
            self._pid = os.getpid()
        self._is_active = True
        if self._wraps and callable(handler := signal.getsignal(self._number)):
            action = self._swap(None)
            with suppress(ValueError):  # not the main thread
                signal.signal(self._number, handler)
                self._swap(action)  # with the flags that it had
        self._arm()

    def stop(self) -> None:
        self._is_active = False
        self._disarm()

    def _on_set_handler(self, number: int, handler: Any, /) -> Any:
        if number not in (self._number, signal.SIGALRM):
            return self._set_handler(number, handler)
        if number == self._number and self._wraps and callable(handler) and not isinstance(handler, _Wrapped):
            handler = _Wrapped(self._on_signal, handler)
        self._disarm()
        try:
            previous = self._set_handler(number, handler)
        finally:
            self._arm()
        return previous.handler if isinstance(previous, _Wrapped) else previous

    def _on_signal(self) -> None:
        self._is_active = False  # a handler may restore the default action and raise the signal again
        self._send()

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            if self._replaced and _has_fired(self._swap(None)):
                self._disarm()

    def _arm(self) -> None:
        if not (_IS_LAYOUT_KNOWN and self._is_active and self._pid == os.getpid()) or self._replaced:
            return
        handler = self._swap(None).handler
        is_fatal = handler == signal.SIG_DFL or (self._is_uwsgi and handler != signal.SIG_IGN)
        # Where the application has taken SIGALRM, nothing would bound the delay.
        if is_fatal and self._swap(None, signal.SIGALRM).handler == signal.SIG_DFL:
            replaced = self._swap(_Action(handler=self._alarm, flags=_SA_RESETHAND | _SA_RESTART))
            if replaced.handler == handler:
                self._replaced.append(replaced)
            else:  # another thread has just set its own
                self._swap(replaced)

    def _disarm(self) -> None:
        """Put back the action that was replaced. If the signal has come, send first and raise it again."""
        if self._replaced and _has_fired(self._swap(None)):
            signal.alarm(_DEADLINE_SECONDS)
            self._on_signal()
        if self._restore():
            signal.alarm(0)
            os.kill(os.getpid(), self._number)

    def _reset_after_fork(self) -> None:
        """A child has no thread to see the signal. A fork clears the alarm, so one that runs is the child's own."""
        if self._restore() and signal.alarm(0):
            os.kill(os.getpid(), self._number)

    def _restore(self) -> bool:
        """Returns whether the signal had come."""
        try:
            current = self._swap(self._replaced.pop())
        except IndexError:
            return False
        has_fired = _has_fired(current)
        if not has_fired and current.handler != self._alarm:  # a C library has set its own since
            self._swap(current)
        return has_fired

    def _swap(self, action: _Action | None, number: int = 0) -> _Action:
        """Set a signal's action, unless it is None, and return the one that it had."""
        previous = _Action()
        self._libc.sigaction(number or self._number, action and ctypes.byref(action), ctypes.byref(previous))
        return previous


def _has_fired(action: _Action) -> bool:
    """Linux resets only the handler. A sandbox kernel may clear the flags too, and then the running alarm tells."""
    if action.handler != signal.SIG_DFL:
        return False
    return bool(action.flags & _SA_RESETHAND or (not action.flags and signal.getitimer(signal.ITIMER_REAL)[0]))
