"""Commands for the whole workspace."""

import sys
from argparse import Namespace
from pathlib import Path

from flywheel import api
from flywheel.cli.common import Commands, command, group, print_json


def register(commands: Commands) -> None:
    command(commands, "demo", demo).add_argument("--once", action="store_true", help="exit instead of serving")
    command(commands, "serve", serve)
    command(commands, "status", status, json_flag=True)

    parser = command(commands, "sql", sql)
    parser.add_argument("query", metavar="QUERY", help="one SELECT in DuckDB's SQL, or - to read it from stdin")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV")
    formats.add_argument("--json", action="store_true", help="print JSON lines")

    exports = group(commands, "export", "Take stored data out.")
    command(exports, "steps", export_steps)
    command(exports, "parquet", export_parquet).add_argument("folder", type=Path, metavar="FOLDER")

    command(commands, "backup", backup).add_argument("file", type=Path, metavar="FILE", help="a new .zip file")
    parser = command(commands, "restore", restore)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--check", action="store_true", help="only verify the backup and its key")
    parser.add_argument("--replace", action="store_true", help="delete the data of the workspace that is there")
    parser.add_argument("--without-key", action="store_true", help="the key of an unencrypted backup is lost")
    parser.add_argument(
        "--erasures-from", type=Path, metavar="PATH", help="a workspace, later backup or record of erasures to repeat"
    )
    for kind in ("user", "conversation"):
        parser.add_argument(
            f"--erase-{kind}", action="append", default=[], metavar="ID", help=f"a {kind} erased since the backup"
        )
    parser.add_argument("--no-later-erasures", action="store_true", help="nobody was erased since the backup")


def demo(options: Namespace) -> None:
    """Turn the whole wheel on a simulated support agent, then keep serving."""
    from flywheel.demo.run import run_demo

    run_demo(api.open_workspace(), keep_serving=not options.once)


def serve(options: Namespace) -> None:
    """Run the dashboard, the receiver, Argilla and the scheduled flows, until stopped."""
    from flywheel.server import serve

    serve.serve(api.open_workspace())


def status(options: Namespace) -> None:
    """Count what the workspace holds, and say what to do next."""
    from flywheel.status.counts import describe_status, workspace_status

    if options.json:
        print_json(workspace_status(api.open_workspace()))
    else:
        print(describe_status(api.open_workspace()))


def export_steps(options: Namespace) -> None:
    """Print one JSON line a step."""
    from flywheel.core.files import make_private
    from flywheel.export.steps import exported_steps

    make_private(sys.stdout)
    for step in exported_steps(api.open_workspace()):
        print_json(step)


def sql(options: Namespace) -> None:
    """Run one read-only query.

    `flywheel sql "SHOW TABLES"` lists the views, and `flywheel sql "DESCRIBE steps"` the columns of one.
    """
    from flywheel.core.files import make_private
    from flywheel.export.query import querying
    from flywheel.export.row_formats import print_csv, print_json_lines, print_table

    query = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if options.query == "-" else options.query
    write = print_csv if options.csv else print_json_lines if options.json else print_table
    make_private(sys.stdout)
    with querying(api.open_workspace(), query) as (names, rows):
        write(names, rows)


def export_parquet(options: Namespace) -> None:
    """Write each view of `flywheel sql` to a Parquet file."""
    from flywheel.export import views

    rows = views.export_parquet(api.open_workspace(), options.folder)
    lines = [f"{options.folder / view}.parquet: {count:,} rows" for view, count in rows.items()]
    print(*lines, "`flywheel erase` does not reach these files.", sep="\n", file=sys.stderr)


def backup(options: Namespace) -> None:
    """Write the whole workspace, but for its key, to one encrypted file. It is safe while serving."""
    from flywheel.backup.create import back_up
    from flywheel.workspace import workspace_home

    back_up(workspace_home(), options.file)


def restore(options: Namespace) -> None:
    """Verify a backup, and make the workspace from it."""
    from flywheel.backup import restore as restoring
    from flywheel.workspace import workspace_home

    if options.check:
        restoring.check(options.file, without_key=options.without_key)
    else:
        restoring.restore(
            options.file,
            workspace_home(),
            replace=options.replace,
            without_key=options.without_key,
            erasures_from=options.erasures_from,
            erase_users=options.erase_user,
            erase_conversations=options.erase_conversation,
            no_later_erasures=options.no_later_erasures,
        )
