"""The commands that make and inspect sets."""

from argparse import Namespace
from pathlib import Path

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, group, print_json
from flywheel.core.escaping import printable
from flywheel.core.progress import say
from flywheel.stress.kinds import KINDS

SET_HELP = "a set's name, a version, or an exported folder (default: the promoted set)"


def register(commands: Commands) -> None:
    command(commands, "promote", promote, json_flag=True)
    sets = group(commands, "set", "List, inspect, compare, export, import and stress set versions.")
    command(sets, "list", list_sets, json_flag=True, extra="gate")
    command(sets, "show", show, json_flag=True, extra="gate").add_argument("set", nargs="?", help=SET_HELP)
    parser = command(sets, "diff", diff, json_flag=True, extra="gate")
    parser.add_argument("old", help="a version, a set's name, or an exported folder")
    parser.add_argument("new", nargs="?", help="the same (default: the current version of that set)")
    parser = command(sets, "coverage", coverage, json_flag=True, extra="gate")
    parser.add_argument("set", nargs="?", help=SET_HELP)
    parser.add_argument("--tools", type=Path, metavar="FILE", help="today's tools (default: those of the newest steps)")
    parser = command(sets, "export", export, extra="gate")
    parser.add_argument("folder", type=Path, help="a new folder, or an earlier export")
    parser.add_argument(
        "--format",
        action="append",
        default=[],
        metavar="NAME",
        help="also write it for deepeval, ragas, inspect, langsmith or phoenix; may be repeated",
    )
    parser.add_argument("--set", help=SET_HELP)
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
    parser = command(sets, "finetuning", finetuning, json_flag=True)
    parser.add_argument("folder", type=Path, help="where to write OpenAI's and TRL's files")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.items())


def promote(options: Namespace) -> None:
    """Cut a set version from the labels."""
    done = api.promote(api.open_workspace())
    if options.json:
        print_json(done)
        return
    if done.version is None:
        print("No label makes a case yet. Draw steps with `flywheel review draw`, and have people answer them.")
    else:
        print(f"{'New' if done.is_new else 'Unchanged'} version {done.version}: {done.cases} cases", end="")
        print(f" ({_counts(done.origins)})" if done.origins else "")
    if done.left_out:
        print(f"Left out ({_counts(done.left_out)})")


def list_sets(options: Namespace) -> None:
    """List the versions of every set, oldest first."""
    from flywheel.regression.sets import current_versions, list_versions

    workspace = api.open_workspace()
    current = current_versions(workspace)
    rows = [
        {
            "name": manifest.name,
            "version": manifest.version,
            "created_at": manifest.created_at.isoformat(timespec="seconds"),
            "cases": len(manifest.live),
            "erased": len(manifest.cases) - len(manifest.live),
            "current": current.get(manifest.name) == manifest.version,
        }
        for manifest in list_versions(workspace)
    ]
    if options.json:
        print_json(rows)
    elif not rows:
        say("There is no set yet. Make one with `flywheel promote` or `flywheel set import`.")
    else:
        for row in rows:
            notes = (f", {row['erased']} erased" if row["erased"] else "") + (" (current)" if row["current"] else "")
            print(f"{row['version']}  {row['created_at']}  {row['name']}  {row['cases']} cases{notes}")


def show(options: Namespace) -> None:
    """Verify a version, and list its cases. With --json, print each whole case on a line."""
    for case in api.load_set(api.open_workspace(), options.set).cases:
        if options.json:
            print_json(case.model_dump() | {"clock": case.clock and case.clock.isoformat()})
        else:
            notes = [*case.classes, *(["critical"] if case.critical else [])]
            notes += [f"by {agent}"] if (agent := case.provenance.agent) else []
            print(printable("  ".join([case.id, case.provenance.origin, ", ".join(case.tool_names), *notes])))


def diff(options: Namespace) -> None:
    """Show the cases that were added, removed or changed between two versions."""
    from flywheel.regression.sets import diff_sets

    workspace = api.open_workspace()
    old = api.load_set(workspace, options.old)
    changes = diff_sets(old, api.load_set(workspace, options.new or old.name))
    if options.json:
        print_json(changes)
    else:
        lines = [f"{sign} {id}" for sign, kind in (("+", "added"), ("-", "removed")) for id in changes[kind]]
        lines += [f"~ {id}: {', '.join(fields)}" for id, fields in changes["changed"].items()]
        print(*map(printable, lines), _counts({kind: len(ids) for kind, ids in changes.items()}), sep="\n")


def coverage(options: Namespace) -> None:
    """Name the tools with too few cases, and the cases whose tool schema has since changed."""
    from flywheel.regression import coverage, written_tools
    from flywheel.spans import tool_files

    workspace = api.open_workspace()
    version = api.load_set(workspace, options.set)
    # Read as the set's own tools were, since an import rewrites schemas and would make them all look changed.
    reader = tool_files if any(case.provenance.step_id for case in version.cases) else written_tools
    found = coverage.coverage(workspace, version, reader.read_tools(options.tools) if options.tools else None)
    if options.json:
        print_json(found)
        return
    lines = [f"{count:>6}  {name}{'  (too few)' if name in found.thin else ''}" for name, count in found.tools.items()]
    minimum = workspace.settings.regression.sets.min_cases_per_tool
    lines += [
        f"Tools with fewer than {minimum} cases: {len(found.thin)}",
        f"Classes: {_counts(found.classes) or 'none'}",
    ]
    lines += [
        f"The schema of {name} has changed since: {', '.join(ids)}" for name, ids in found.changed_schemas.items()
    ]
    print(*map(printable, lines), sep="\n")


def export(options: Namespace) -> None:
    """Write a version to a folder that can be committed and run in CI."""
    from flywheel.regression.other_formats import path_of
    from flywheel.regression.sets import export_as, export_set

    workspace = api.open_workspace()
    paths = {name: path_of(options.folder, name) for name in options.format}
    manifest = export_set(workspace, options.set, options.folder)
    say(f"Exported {len(manifest.live)} cases of {manifest.name} {manifest.version} to {options.folder}.")
    for name, path in paths.items():
        written = export_as(workspace, options.folder, name)
        say(f"{path}: {written.cases:,} cases.")
        for reason, count in written.left_out.items():
            say(f"  Left out {count:,}: {reason}.")
        for loss, count in written.losses.items():
            say(f"  In {count:,}, it cannot hold {loss}.")


def finetuning(options: Namespace) -> None:
    """Export labelled steps as fine-tuning data. They leave the production set, and enter no later one."""
    from flywheel.regression.finetuning import export_finetuning

    workspace = api.open_workspace()
    done = export_finetuning(workspace, options.folder)
    if options.json:
        print_json(done)
    else:
        print(f"Wrote {done.examples} examples and {done.preference_pairs} preference pairs to {options.folder}")
        if done.left_out:
            print(f"Left out ({_counts(done.left_out)})")
    if done.taken_from_set:
        say(f"{done.taken_from_set} cases left the production set, so that a tuned model is gated on unseen ones.")
    if shortfall := done.shortfall(workspace.settings.regression.sets.training_share):
        say(shortfall)


def import_file(options: Namespace) -> None:
    """Import a benchmark or your own cases as a set version.

    They are stored as they are. Traces with personal data belong in `flywheel ingest`, which scrubs them.
    """
    done = api.import_set(api.open_workspace(), options.path, options.name, tools=options.tools)
    for warning in [*done.warnings, *(f"Not imported: {reason}" for reason in done.skipped)]:
        say(printable(warning))
    if done.left_out:
        say(f"Left out {done.left_out} near-duplicates of exported fine-tuning data.")
    if options.json:
        print_json(done)
    else:
        print(f"Version {done.version} of {options.name}: {done.cases} cases")


def stress(options: Namespace) -> int:
    """Make synthetic cases for a failure cluster, for a tool, or else for the thinly covered tools."""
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
        print_json(done)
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
