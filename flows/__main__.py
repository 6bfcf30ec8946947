"""The scheduler that `flywheel serve` starts: it runs until its standard input closes.

Once the flows are registered, it writes the address of Prefect's UI to the file named by its argument.
"""

import os
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from flywheel.errors import FlywheelError
from flywheel.files import write_atomically
from flywheel.workspace import Workspace

from .local_server import local_server


def main() -> None:
    workspace = Workspace()
    os.environ["FLYWHEEL_HOME"] = str(workspace.home)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    with ExitStack() as stack:
        if not os.environ.get("PREFECT_API_URL"):
            stack.enter_context(local_server(workspace))
        from .schedules import run_schedules  # Prefect reads its environment when it is imported

        address = os.environ["PREFECT_API_URL"].rstrip("/").removesuffix("/api")
        run_schedules(workspace, on_ready=lambda: write_atomically(Path(sys.argv[1]), address.encode()))


def _stop_when_input_closes() -> None:
    """The pipe closes even if the parent is killed, so no scheduler is ever left behind."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    try:
        main()
    except FlywheelError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
