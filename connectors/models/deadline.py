"""A time limit on a call that cannot be interrupted."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from flywheel.models.llm import ProviderError

T = TypeVar("T")


def finished_within(seconds: float, function: Callable[[], T]) -> Future[T]:
    """The function's result or exception. Raises ProviderError if it has neither in time."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    # A daemon thread, since a function that hangs must not keep the process alive.
    threading.Thread(target=call, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise ProviderError("a timeout", is_transient=True)
    return outcome
