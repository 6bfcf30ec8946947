"""`python -m flywheel.flows` registers the flows with Prefect, and runs them when they are due, until it is stopped."""

import asyncio
import os
import signal
import sys
from contextlib import ExitStack

from flywheel import api
from flywheel.core.errors import FlywheelError
from flywheel.core.extras import require_extra


def main() -> None:
    require_extra("server")
    import httpx

    from .local_server import local_listener, local_server

    workspace = api.open_workspace()
    os.environ["FLYWHEEL_HOME"] = str(workspace.home)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        shared_url = os.environ.get("PREFECT_API_URL", "")
        listener = None if shared_url else stack.enter_context(local_listener(workspace))
        from .pruning import end_abandoned_runs
        from .schedules import check_schedules, run_schedules  # Prefect reads its environment when it is imported

        check_schedules(workspace)
        if listener:
            address = stack.enter_context(local_server(workspace, listener))
            end_abandoned_runs()
        else:
            address = str(httpx.URL(shared_url).copy_with(userinfo=b"")).rstrip("/").removesuffix("/api")
        asyncio.run(run_schedules(workspace, address, is_shared=bool(shared_url)))


if __name__ == "__main__":
    try:
        main()
    except FlywheelError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
