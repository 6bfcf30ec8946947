"""What the commands share. Handlers import the stages themselves, so that --help is instant on any install."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeAlias

from flywheel.core.extras import Extra

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[[argparse.Namespace], int | None]

GATE_FAILED = 1
BAD_INPUT = 2
GATE_INCONCLUSIVE = 3


def command(
    commands: Commands, name: str, handler: Handler, *, json_flag: bool = False, extra: Extra = "server"
) -> argparse.ArgumentParser:
    """Add a command. The first line of the handler's docstring is its help. It needs the `extra`."""
    description = handler.__doc__ or ""
    summary = description.partition("\n")[0].replace("%", "%%")
    parser = commands.add_parser(name, help=summary, description=description)
    parser.set_defaults(handler=handler, extra=extra)
    if json_flag:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def group(commands: Commands, name: str, summary: str) -> Commands:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="COMMAND")


def print_json(value: Any) -> None:
    """A dataclass is printed as an object."""
    print(json.dumps(value, default=asdict))


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("a port is a number from 0 to 65535")
    return int(text)
