"""The commands that make a set without labels."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, print_json
from flywheel.core.escaping import printable
from flywheel.stress.kinds import KINDS


def add_commands(sets: Commands) -> None:
    parser = command(sets, "import", import_file, json_flag=True, extra="gate")
    parser.add_argument("path", type=Path, help="a file of cases, or a folder of such files")
    parser.add_argument("--tools", type=Path, metavar="FILE", help="the tools, for cases that do not define theirs")
    parser.add_argument("--name", required=True, help="the set's name")
    parser = command(sets, "stress", stress, json_flag=True)
    parser.add_argument("--cluster", metavar="ID", help="a failure cluster, from `flywheel clusters`")
    parser.add_argument("--tool", action="append", default=[], help="a tool's name, with wildcards; may be repeated")
    parser.add_argument("--kind", action="append", choices=KINDS, help="may be repeated (default: all)")
    parser.add_argument("--count", type=int, default=2, help="cases for each tool and kind, at most (default: 2)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same version (default: 0)")
    parser.add_argument("--set", help="the set whose cases are varied (default: the promoted or only set)")
    parser.add_argument("--tools", type=Path, metavar="FILE", help="today's tools (default: those of the newest steps)")
    parser.add_argument("--name", default="stress", help="the new set's name (default: stress)")


def import_file(options: Namespace) -> None:
    """Import a benchmark or your own cases as a set version.

    They are stored as they are. Traces with personal data belong in `flywheel ingest`, which scrubs them.
    """
    from flywheel.core.progress import say

    done = api.import_set(api.open_workspace(), options.path, options.name, tools=options.tools)
    for warning in [*done.warnings, *(f"Not imported: {reason}" for reason in done.skipped)]:
        say(printable(warning))
    if done.left_out:
        say(f"Left out {done.left_out} near-duplicates of exported fine-tuning data.")
    if options.json:
        print_json(asdict(done))
    else:
        print(f"Version {done.version} of {options.name}: {done.cases} cases")


def stress(options: Namespace) -> int:
    """Make synthetic cases for a failure cluster, for a tool, or else for the thinly covered tools."""
    from flywheel.core.progress import say
    from flywheel.regression.written_tools import read_tools
    from flywheel.stress.stage import Plan, make_stress_set

    plan = Plan(
        name=options.name,
        source=options.set,
        tools=options.tool,
        cluster=options.cluster,
        definitions=read_tools(options.tools) if options.tools else None,
        kinds=options.kind or KINDS,
        count=options.count,
        seed=options.seed,
    )
    done = make_stress_set(api.open_workspace(), plan)
    if options.json:
        print_json(asdict(done))
    else:
        if done.version:
            print(f"Version {done.version} of {plan.name}: {done.cases} synthetic cases", end="")
            print(f", {done.cases - done.from_schemas} varied from real cases and {done.from_schemas} from schemas")
        for kind, count in done.kinds.items():
            skipped = done.skipped.get(kind, {})
            print(f"{kind}: {count} made, {sum(skipped.values())} skipped")
            for reason, times in skipped.items():
                print(f"{times:>6}  {reason}")
        if bare := [name for name, count in done.tools.items() if not count]:
            print(printable(f"No case for: {', '.join(bare)}"))
    if not done.version:
        say("No variant has a known answer, so no set was saved. Try other tools or kinds.")
    return 0 if done.version else BAD_INPUT
