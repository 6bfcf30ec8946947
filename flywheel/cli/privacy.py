"""The privacy commands."""

import argparse
from pathlib import Path

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, print_json


def register(commands: Commands) -> None:
    command(commands, "scrub", scrub).add_argument("file", type=Path, help="JSON lines, gzipped or not")


def scrub(options: argparse.Namespace) -> int:
    """Preview scrubbing: print each line of a file scrubbed, and store nothing.

    A chat row stays a chat row. A row {id, text} also gets the spans of what was replaced, as offsets into the input.
    """
    from flywheel.core.progress import say
    from flywheel.intake.scrub_preview import scrubbed_rows

    refusals = 0

    def refuse(problem: str) -> None:
        nonlocal refusals
        refusals += 1
        say(f"flywheel: {problem}")

    for row in scrubbed_rows(api.open_workspace(), options.file, refuse):
        print_json(row)
    return BAD_INPUT if refusals else 0
