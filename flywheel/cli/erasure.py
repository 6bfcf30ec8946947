"""The command that removes people and old data."""

from argparse import Namespace
from dataclasses import asdict
from datetime import UTC, datetime

from flywheel import api
from flywheel.cli.common import Commands, command, print_json

_RECEIPT = {
    "conversations": "Conversations",
    "steps": "Steps",
    "spans_in_spool": "Spans in the spool",
    "embeddings": "Embeddings",
    "labels": "Labels",
    "cases": "Cases, now tombstones",
    "replies": "Replies in saved runs",
    "review_records": "Records in Argilla",
}


def register(commands: Commands) -> None:
    parser = command(commands, "erase", erase, json_flag=True)
    parser.add_argument("--user", action="append", default=[], metavar="ID", help="a user id, email or phone number")
    parser.add_argument("--conversation", action="append", default=[], metavar="ID", help="a conversation or row id")
    parser.add_argument("--refused", action="store_true", help="the conversations with an anonymous refusal of consent")
    parser.add_argument("--force", action="store_true", help="go on even if a user's id is in many conversations' text")


def erase(options: Namespace) -> None:
    """Remove a person or a conversation everywhere, and print a receipt.

    Each option may be repeated. With no id, also apply privacy.retention_days and finish earlier erasures.
    """
    from flywheel.erasure import stage
    from flywheel.intake.refusals import confirm_refusals

    workspace = api.open_workspace()
    if options.refused:
        confirm_refusals(workspace)
    if is_named := options.user or options.conversation:
        receipt = stage.erase(workspace, users=options.user, conversations=options.conversation, force=options.force)
    else:
        receipt = stage.apply_retention(workspace, for_a_person=True)
    counts, time = asdict(receipt), datetime.now(UTC).isoformat(timespec="seconds")
    if options.json:
        print_json({"time": time, **counts})
        return
    print(f"Erased from {workspace.home} at {time}")
    for name, words in _RECEIPT.items():
        print(f"  {words:<24}{counts[name]:>8,}")
    if is_named and not any(counts.values()):
        print(
            "Nothing matched, so check the id. Later spans that carry it as their user or conversation id are kept out."
        )
    if receipt.review_is_pending:
        print("NOT FINISHED in Argilla, which is down. `flywheel serve` tries again, and so does `flywheel erase`.")
    print("Out of reach: exported steps and tables, copies of exports, backups' files, and candidates' providers.")
