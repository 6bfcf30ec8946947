"""Runs a command for as long as any process shares a lock, then ends its process group: LOCK SECONDS COMMAND...

The kernel frees a lock however its holder ends, even by SIGKILL. This file imports nothing of ours, so that the
process stays small.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time


def main(users_lock: str, stop_seconds: float, command: list[str]) -> None:
    child = subprocess.Popen(command, close_fds=False)  # it inherits the sockets and locks that we were passed
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # and is their only holder
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    is_unused = threading.Event()

    def stop_when_unused() -> None:
        # Never released, so that a new user waits for this child to be gone and then starts its own.
        fcntl.flock(os.open(users_lock, os.O_RDONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX)
        is_unused.set()
        child.terminate()
        time.sleep(stop_seconds)
        child.kill()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    code = child.wait()
    try:
        if code < 0 and not is_unused.is_set():
            print(f"flywheel: it was ended by signal {-code} ({signal.strsignal(-code)}).", flush=True)
    finally:
        os.killpg(0, signal.SIGKILL)  # stages can be killed at any point and lose nothing


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3:])
