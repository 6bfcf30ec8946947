"""The labelling commands."""

from argparse import Namespace

from flywheel.cli.common import Commands, command, open_workspace


def register(commands: Commands) -> None:
    command(commands, "label", label)


def label(options: Namespace) -> None:
    """Pre-label and cluster the steps that are new or changed."""
    from flywheel.labelling.stage import label_steps
    from flywheel.progress import say

    counts = label_steps(open_workspace())
    say(f"Pre-labelled {counts.labelled:,} steps.")
