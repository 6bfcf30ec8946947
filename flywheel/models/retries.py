"""Asking a model from many threads, with a rate limit, and retries with exponential backoff and jitter."""

import random
import threading
import time

from flywheel.core.activity import note_progress
from flywheel.models.llm import Model, ModelSettings, ProviderError, Reply, Request

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 600


class Stopped(Exception):
    """The request was not sent, since another thread called `stop`."""


class RetryingClient:
    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._model, self._settings = model, settings
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._next_start = 0.0

    def stop(self) -> None:
        """End all waiting. Requests in flight still get their replies."""
        self._stop.set()

    def complete(self, request: Request) -> tuple[Reply, float]:
        """The reply, and the seconds that its last try took."""
        retries = 0
        while True:
            self._wait_for_turn()
            start = time.perf_counter()
            try:
                return self._model.complete(request), time.perf_counter() - start
            except ProviderError as error:
                if (error.retry_after or 0) > _MAX_RETRY_AFTER_SECONDS:
                    raise ProviderError(f"{error}, and a wait of {error.retry_after:.0f} s", is_fatal=True) from None
                if error.retry_after is not None:
                    with self._lock:  # the limit is the account's, so every thread waits
                        self._next_start = max(self._next_start, time.monotonic() + error.retry_after)
                note_progress()  # a timeout that is tried again is no hang
                if not error.is_transient or retries == self._settings.retries:
                    raise
                if error.retry_after is None:
                    backoff = min(_FIRST_BACKOFF_SECONDS * 2**retries, _MAX_BACKOFF_SECONDS)
                    self._stop.wait(backoff * random.uniform(0.5, 1))
                retries += 1

    def _wait_for_turn(self) -> None:
        rate = self._settings.requests_per_minute
        while not self._stop.is_set():
            with self._lock:
                wait = self._next_start - time.monotonic()
                if wait <= 0:
                    self._next_start = time.monotonic() + (60 / rate if rate else 0)
                    return
            self._stop.wait(wait)
        raise Stopped
