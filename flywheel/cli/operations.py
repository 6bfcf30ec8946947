"""Commands for the whole workspace."""

from argparse import Namespace

from flywheel.cli.common import Commands, command, group, open_workspace, print_json


def register(commands: Commands) -> None:
    command(group(commands, "export", "Print stored data."), "steps", export_steps)


def export_steps(options: Namespace) -> None:
    """Print one JSON line a step."""
    from flywheel.export import exported_steps

    for step in exported_steps(open_workspace()):
        print_json(step)
