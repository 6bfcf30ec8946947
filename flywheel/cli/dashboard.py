"""The commands that run the dashboard and a local Dask cluster, and print the logins that scripts need."""

import os
from argparse import Namespace

from flywheel import api
from flywheel.cli.common import Commands, command, port_number


def register(commands: Commands) -> None:
    parser = command(commands, "dashboard", dashboard)
    parser.add_argument("--host", help="in place of [dashboard] host; off loopback, set FLYWHEEL_DASHBOARD_TOKEN")
    parser.add_argument(
        "--port", type=port_number, metavar="N", help="in place of [dashboard] port; 0 for any free one"
    )
    command(commands, "token", token).add_argument("server", choices=("dashboard", "prefect"))
    command(commands, "dask", dask).add_argument("--workers", type=int, metavar="N", help="by default, one a core")


def dashboard(options: Namespace) -> None:
    """Serve the dashboard alone."""
    # Pages make thousands of short dot products, for each of which more threads would only wait for one another.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from flywheel.dashboard.server import serve_dashboard

    workspace = api.open_workspace()
    settings = workspace.settings.dashboard
    serve_dashboard(workspace, options.host or settings.host, settings.port if options.port is None else options.port)


def token(options: Namespace) -> None:
    """Print the dashboard's bearer token, or the local Prefect's PREFECT_API_AUTH_STRING."""
    from flywheel.access.logins import dashboard_token, prefect_login
    from flywheel.dashboard.server import shared_secret

    if options.server == "prefect":
        print(prefect_login(api.open_workspace().key))
    else:
        print(shared_secret() or dashboard_token(api.open_workspace().key))


def dask(options: Namespace) -> None:
    """Run a Dask cluster on this machine, at the address under [dask], until stopped."""
    from flywheel.distributed.local_cluster import serve_cluster

    serve_cluster(api.open_workspace(), max(1, options.workers or os.cpu_count() or 1))
