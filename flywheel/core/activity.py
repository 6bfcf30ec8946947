"""Whether this process is getting on with its work, and what it waits for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flywheel.core.progress import say

SILENT_SECONDS = 2.0  # a shorter wait is not worth a line

_signs_of_progress = 0
_waits: dict[object, str] = {}


def note_progress() -> None:
    global _signs_of_progress
    _signs_of_progress += 1


def signs_of_progress() -> int:
    """A number that changes as long as work goes on."""
    return _signs_of_progress


def longest_wait() -> str:
    """What a thread is waiting for, or nothing."""
    return next(iter(_waits.copy().values()), "")


@contextmanager
def waiting_for(describe: Callable[[], str]) -> Iterator[None]:
    """If the block lasts, say what it waits for."""

    def tell() -> None:
        _waits[timer] = words = describe()
        say(f"Waiting for {words}.")

    timer = threading.Timer(SILENT_SECONDS, tell)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        _waits.pop(timer, None)
