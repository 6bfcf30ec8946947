"""The rollout command."""

from flywheel.cli.common import Commands


def register(commands: Commands) -> None:
    pass
