"""Runs one command, and ends it and all its children when standard input closes: keeper.py LOCK SECONDS COMMAND...

The pipe closes however the supervisor ends, even by SIGKILL. This file imports nothing of ours, so that it stays small.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time


def main(lock: str, stop_seconds: float, command: list[str]) -> None:
    fcntl.flock(os.open(lock, os.O_RDONLY), fcntl.LOCK_SH)
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    asked = threading.Event()

    def stop_when_asked() -> None:
        os.read(sys.stdin.fileno(), 1)
        asked.set()
        child.terminate()
        time.sleep(stop_seconds)
        child.kill()

    threading.Thread(target=stop_when_asked, daemon=True).start()
    code = child.wait()
    try:
        if code < 0 and not asked.is_set():
            print(f"flywheel: it was ended by signal {-code} ({signal.strsignal(-code)}).", flush=True)
    finally:
        os.killpg(0, signal.SIGKILL)  # stages can be killed at any point and lose nothing


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3:])
