"""Commands for the whole workspace."""

from argparse import Namespace

from flywheel.cli.common import Commands, command, group, open_workspace, print_json


def register(commands: Commands) -> None:
    command(commands, "demo", demo).add_argument("--once", action="store_true", help="exit instead of serving")
    command(commands, "serve", serve)
    command(commands, "status", status, json_flag=True)
    exports = group(commands, "export", "Print stored data.")
    command(exports, "steps", export_steps)


def demo(options: Namespace) -> None:
    """Turn the whole wheel on a simulated support agent, then keep serving."""
    from flywheel.demo.run import run_demo

    run_demo(open_workspace(), keep_serving=not options.once)


def serve(options: Namespace) -> None:
    """Run the receiver, Argilla and the scheduled flows, until stopped."""
    from flywheel import serving

    serving.serve(open_workspace())


def status(options: Namespace) -> None:
    """Count what the workspace holds, and say what to do next."""
    from flywheel.status import describe_status, workspace_status

    if options.json:
        print_json(workspace_status(open_workspace()))
    else:
        print(describe_status(open_workspace()))


def export_steps(options: Namespace) -> None:
    """Print one JSON line a step."""
    from flywheel.export import exported_steps

    for step in exported_steps(open_workspace()):
        print_json(step)
