"""The part of `flywheel serve` that keeps the review tool's server up, and ends when that server does."""

import signal
import sys
import time

from flywheel.core.child_processes import HEARTBEAT_SECONDS, beat
from flywheel.core.errors import FlywheelError, describe_safely
from flywheel.core.progress import say
from flywheel.review.reviewer import open_reviewer
from flywheel.server.serve import describe_login
from flywheel.workspace import Workspace


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    reviewer = open_reviewer(Workspace())
    with reviewer.running():
        say(describe_login(reviewer))
        # Only a server of our own loses its address. One that is someone else's is not restarted.
        last_beat = time.monotonic()
        while reviewer.link("", "", is_answered=False):
            if time.monotonic() > last_beat + HEARTBEAT_SECONDS:
                with reviewer.running():  # returns once a server of our own has answered
                    beat()
                last_beat = time.monotonic()
            time.sleep(1)
    raise FlywheelError("its server has gone.")


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(f"flywheel: {describe_safely(error)}")
