"""The SDK's life in a process: its start, forks, signals and exit."""

import atexit
import multiprocessing.util
import os
import threading
from contextlib import suppress
from typing import Any

from opentelemetry import trace

from flywheel.sdk.counts import Counts
from flywheel.sdk.host import Host
from flywheel.sdk.owners import Owners
from flywheel.sdk.pipeline import Options, Pipeline
from flywheel.sdk.signals import SignalWatch

_SHUTDOWN_SECONDS = 5

running: list["Instrumentation"] = []
_watches: dict[int, SignalWatch] = {}
_lock_of_process: dict[int, Any] = {}  # one from before a fork may be held for ever


class Instrumentation:
    """What `instrument` returns. Most applications never need it: it flushes by itself, and at exit."""

    def __init__(self, provider: Any, options: Options, owners: Owners) -> None:
        self._provider = provider
        self._tracer: trace.Tracer = provider.get_tracer("flywheel")
        self._options = options
        self._owners = owners
        self._pipeline: Pipeline | None = None
        self._pid = 0  # of the process whose threads run the pipeline
        self._host = Host.current()
        self._counts, self._counts_pid, self._dropped = Counts(), os.getpid(), 0
        running.append(self)
        if self._host is not Host.UWSGI_MASTER:
            self._start_in_this_process()

    @property
    def counts(self) -> dict[str, int]:
        """What has become of this process's spans and log records: sent, sampled out, refused or dropped."""
        return self._own_counts().totals()

    def flush(self, timeout_seconds: float = 10) -> bool:
        """Send every trace that has ended. False if some still wait, or any was dropped since the last flush."""
        pipeline, counts = self._own_pipeline(), self._own_counts()
        is_answered = pipeline is None or pipeline.flush(timeout_seconds)
        known, self._dropped = self._dropped, counts.dropped()
        return is_answered and self._dropped == known

    def shutdown(self, timeout_seconds: float = _SHUTDOWN_SECONDS) -> bool:
        """Send everything, unfinished traces too, and stop. False if anything was ever dropped."""
        with _lock():
            pipeline, self._pipeline = self._own_pipeline(), None
            with suppress(ValueError):
                running.remove(self)
            is_sent = pipeline is None or pipeline.close(timeout_seconds)
            if not running:
                for watch in _watches.values():
                    watch.stop()
        return is_sent and not self._own_counts().dropped()

    def _own_pipeline(self) -> Pipeline | None:
        """After a fork, the threads are gone, locks may be held, and what was waiting is the parent's to send."""
        return self._pipeline if self._pid == os.getpid() else None

    def _own_counts(self) -> Counts:
        if self._counts_pid != os.getpid():
            self._counts, self._counts_pid, self._dropped = Counts(), os.getpid(), 0
        return self._counts

    def _started_pipeline(self) -> Pipeline | None:
        if self._pid != os.getpid():
            self._start_in_this_process()
        return self._pipeline

    def _start_in_this_process(self) -> None:
        """Called wherever the pid has changed, since fork hooks would miss a fork in C."""
        with _lock():
            try:
                if self in running and self._pid != os.getpid():
                    self._host, self._pipeline = Host.current(), None
                    self._pipeline = Pipeline(self._options, self._owners, self._own_counts(), self._host.runs_threads)
                    _watch_signals(self._host)
            except (OSError, RuntimeError) as error:  # no thread can be started
                self._own_counts().add_error(error)
                self._counts.warn()
            self._pid = os.getpid()

    def _send_now(self) -> None:
        if pipeline := self._own_pipeline():
            pipeline.send_now()
            if self._host is Host.UWSGI_MASTER and not pipeline.has_open_spans:
                self._pipeline, self._pid = None, 0
                pipeline.close(_SHUTDOWN_SECONDS)
                pipeline.join()


def _lock() -> Any:
    return _lock_of_process.setdefault(os.getpid(), threading.RLock())


def _watch_signals(host: Host) -> None:
    for number in host.fatal_signals:
        if number not in _watches:
            _watches[number] = SignalWatch(number, _expect_exit, is_uwsgi=host is not Host.ORDINARY)
        _watches[number].start()


def _expect_exit() -> None:
    with _lock():  # let a shutdown finish
        instrumentations = running.copy()
    for instrumentation in instrumentations:
        if pipeline := instrumentation._own_pipeline():
            pipeline.expect_exit()


def _shut_down_all() -> None:
    for instrumentation in running.copy():
        instrumentation.shutdown()


def _finalize_in_worker(_: object = None) -> None:
    """A worker of `multiprocessing` leaves without running atexit, and starts by clearing its finalizers."""
    multiprocessing.util.Finalize(None, _shut_down_all, exitpriority=0)


atexit.register(_shut_down_all)
multiprocessing.util.register_after_fork(_shut_down_all, _finalize_in_worker)
if multiprocessing.parent_process():  # first imported in a worker
    _finalize_in_worker()
