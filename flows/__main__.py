"""`python -m flywheel.flows` registers the flows with Prefect, and runs them when they are due, until it is stopped."""

import os
import signal
import sys
from contextlib import ExitStack

import httpx

from flywheel.access.proxies import exempt_loopback
from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.core.telemetry import turn_off_telemetry
from flywheel.workspace import Workspace

from .local_server import local_server


def main() -> None:
    workspace = Workspace()
    os.environ["FLYWHEEL_HOME"] = str(workspace.home)
    turn_off_telemetry()
    exempt_loopback()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        if shared_url := os.environ.get("PREFECT_API_URL"):
            address = str(httpx.URL(shared_url).copy_with(userinfo=b"")).rstrip("/").removesuffix("/api")
        else:
            address = stack.enter_context(local_server(workspace))
        from .schedules import run_schedules  # Prefect reads its environment when it is imported

        # `flywheel serve` waits for this line.
        run_schedules(workspace, is_shared=bool(shared_url), on_ready=lambda: say(f"Flows: {address}"))


if __name__ == "__main__":
    try:
        main()
    except FlywheelError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
