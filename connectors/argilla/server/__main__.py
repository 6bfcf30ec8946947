"""Run the server in the current folder: python -m server LISTENING_SOCKET."""

import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

_LOG_BYTES = 5 * 2**20


def main(listener: int) -> None:
    # An exit, unlike the signal's default action, lets the cleaning below happen.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_bound_log, daemon=True).start()
    # Importing Argilla copies its UI to a temp folder that it never removes.
    scratch = Path("scratch").absolute()
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir()
        tempfile.tempdir = str(scratch)
        _serve(socket.socket(fileno=listener))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _bound_log() -> None:
    """Standard error is a file, since this server outlives whoever could read a pipe."""
    while True:
        time.sleep(10)
        if os.fstat(sys.stderr.fileno()).st_size > _LOG_BYTES:
            os.ftruncate(sys.stderr.fileno(), 0)
            os.lseek(sys.stderr.fileno(), 0, os.SEEK_SET)


def _serve(listener: socket.socket) -> None:
    import uvicorn

    from .standalone import build_app

    config = uvicorn.Config(build_app(), log_config=None, access_log=False, timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(int(sys.argv[1]))
