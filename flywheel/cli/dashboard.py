"""The dashboard command."""

from argparse import Namespace

from flywheel.cli.common import Commands, command, open_workspace, port_number


def register(commands: Commands) -> None:
    parser = command(commands, "dashboard", dashboard)
    parser.add_argument("--host", help="in place of [dashboard] host; off loopback, set FLYWHEEL_DASHBOARD_TOKEN")
    parser.add_argument(
        "--port", type=port_number, metavar="N", help="in place of [dashboard] port; 0 for any free one"
    )


def dashboard(options: Namespace) -> None:
    """Serve the dashboard alone."""
    from flywheel.dashboard.server import serve_dashboard

    workspace = open_workspace()
    settings = workspace.settings.dashboard
    serve_dashboard(workspace, options.host or settings.host, settings.port if options.port is None else options.port)
