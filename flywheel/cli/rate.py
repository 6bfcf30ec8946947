"""The commands that draw steps for review and report the error rate."""

from flywheel.cli.common import Commands


def register(commands: Commands) -> None:
    pass


def add_review_commands(review_commands: Commands) -> None:
    pass
