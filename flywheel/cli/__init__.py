"""The `flywheel` command. Data goes to standard output; progress and messages go to standard error."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from flywheel.access.proxies import exempt_loopback
from flywheel.cli import (
    dashboard,
    erasure,
    fix,
    intake,
    judge,
    judge_examples,
    labelling,
    operations,
    policy,
    rate,
    regression,
    review,
)
from flywheel.cli.common import BAD_INPUT
from flywheel.core.errors import describe_safely
from flywheel.core.extras import require_extra
from flywheel.core.starting_over import starting_over
from flywheel.core.telemetry import turn_off_telemetry

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flywheel",
        description="How often your agent calls tools wrongly, in which ways, and whether the next model is worse.",
        epilog="The workspace is $FLYWHEEL_HOME, or ./.flywheel. "
        "Exit codes: 0 done, 1 a gate failed, 2 bad input or a fault, 3 a gate is inconclusive.",
    )
    parser.add_argument("--version", action="version", version=version("trace-flywheel"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for area in (
        operations,
        dashboard,
        intake,
        erasure,
        labelling,
        judge,
        judge_examples,
        policy,
        review,
        rate,
        regression,
        fix,
    ):
        area.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours
        # Imports and batches make many objects that stay. Python would search them all for cycles, and again at exit.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    options = build_parser().parse_args(arguments)
    turn_off_telemetry()
    exempt_loopback()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        require_extra(options.extra)
        code: int = starting_over(lambda: options.handler(options)) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("flywheel: interrupted. Run the command again to carry on.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("FLYWHEEL_DEBUG"):
            raise
        print(f"flywheel: {describe_safely(error)}", file=sys.stderr)
        return BAD_INPUT
    return code
