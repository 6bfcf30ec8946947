"""What the process that the SDK runs in allows: background threads, and watching the signals that end it."""

import os
import signal
import sys
from enum import Enum, auto


class Host(Enum):
    ORDINARY = auto()
    # uWSGI forks without telling Python. A thread that waits for the GIL at that moment deadlocks the new worker.
    UWSGI_MASTER = auto()
    UWSGI_WORKER = auto()
    # Without `enable-threads`, a worker holds the GIL between requests, so threads run only during one.
    UWSGI_WORKER_WITHOUT_THREADS = auto()

    @classmethod
    def current(cls) -> "Host":
        uwsgi = sys.modules.get("uwsgi")  # the server puts it there
        if uwsgi is None or not hasattr(uwsgi, "worker_id"):
            return cls.ORDINARY
        if not uwsgi.worker_id() and not uwsgi.mule_id() and uwsgi.masterpid() in (0, os.getpid()):
            return cls.UWSGI_MASTER
        return cls.UWSGI_WORKER if uwsgi.has_threads else cls.UWSGI_WORKER_WITHOUT_THREADS

    @property
    def runs_threads(self) -> bool:
        return self in (Host.ORDINARY, Host.UWSGI_WORKER)

    @property
    def fatal_signals(self) -> tuple[int, ...]:
        """Those that skip `atexit`, where a thread is free to act on them."""
        if os.name != "posix" or not self.runs_threads:
            return ()
        # uWSGI stops its workers with SIGINT, and a busy one exits at once.
        return signal.SIGTERM, signal.SIGINT if self is Host.UWSGI_WORKER else signal.SIGHUP
