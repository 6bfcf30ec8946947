"""The commands that draw steps for review and report the error rate."""

import argparse
import sys
from dataclasses import asdict

from flywheel.cli.common import Commands, command, open_workspace, print_json


def register(commands: Commands) -> None:
    command(commands, "report", report, json_flag=True)


def add_review_commands(review_commands: Commands) -> None:
    parser = command(review_commands, "draw", draw, json_flag=True)
    parser.add_argument("--budget", type=int, required=True, metavar="N", help="how many steps to pick")
    parser.add_argument("--seed", type=int, metavar="S", help="make the draw repeatable")


def report(options: argparse.Namespace) -> None:
    """Show the error rate, its interval and the verdict against the target."""
    from flywheel.statistics.report import build_report

    print_json(build_report(open_workspace()))


def draw(options: argparse.Namespace) -> None:
    """Pick steps for review: likely faults, and a random audit of the rest."""
    from flywheel.review import drawing

    picks = drawing.draw(open_workspace(), options.budget, options.seed)
    if options.json:
        for pick in picks:
            print_json(asdict(pick))
    print(f"Drew {len(picks):,} steps.", file=sys.stderr)
