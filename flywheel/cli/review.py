"""The commands that put steps before people and take their answers."""

import io
import signal
import sys
import time
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, group, print_json
from flywheel.cli.rate import add_review_commands
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.escaping import printable
from flywheel.core.progress import say

if TYPE_CHECKING:
    from flywheel.review.reviewer import Login

_REFUSALS_SHOWN = 20


def register(commands: Commands) -> None:
    review = group(commands, "review", "Draw steps, and have people review them.")
    add_review_commands(review)
    command(review, "push", push, json_flag=True)
    command(review, "pull", pull, json_flag=True)
    command(review, "serve", serve, json_flag=True)
    command(review, "add-annotator", add_annotator, json_flag=True).add_argument("name")
    command(review, "status", status, json_flag=True)
    command(review, "agreement", agreement, json_flag=True)
    exporter = command(review, "export", export)
    exporter.add_argument("--answered", action="store_true", help="print people's answers instead")
    exporter.add_argument("--format", choices=("csv", "label-studio", "prodigy"), default="csv")
    importer = command(group(commands, "labels", "Answers from elsewhere."), "import", import_file, json_flag=True)
    importer.add_argument("file", type=Path, help="columns: step_id, verdict, classes, correction, note, annotator")
    importer.add_argument(
        "--annotator",
        action="append",
        default=[],
        metavar="[ID=]NAME",
        help="the author of rows that name none, or who the file's annotator ID is, as in 1=ana",
    )


def push(options: Namespace) -> None:
    """Send drawn steps and other open questions to Argilla."""
    from flywheel.review import sync
    from flywheel.review.reviewer import open_reviewer

    workspace = api.open_workspace()
    pushed = sync.push(workspace)
    if options.json:
        print_json(pushed)
        return
    say(f"Records sent: {pushed.sent:,}. Refreshed: {pushed.refreshed:,}.")
    if not open_reviewer(workspace).is_up():
        say("To annotate, run `flywheel review serve`.")


def pull(options: Namespace) -> None:
    """Take new and edited answers from Argilla."""
    from flywheel.review import sync

    pulled = sync.pull(api.open_workspace())
    if options.json:
        print_json(pulled)
    else:
        say(
            f"Labels stored: {pulled.labels:,}. Withdrawn: {pulled.withdrawn:,}. "
            f"Sent to a tie-break or back for a valid correction: {pulled.sent:,}."
        )
        if pulled.reopened:
            say(f"Back in their queue, since Argilla deleted their answers with a user: {pulled.reopened:,}.")


def serve(options: Namespace) -> None:
    """Run the local Argilla alone, and print its address and login."""
    from flywheel.review.reviewer import open_reviewer

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reviewer = open_reviewer(api.open_workspace())
    with reviewer.running():
        try:
            _print_login(reviewer.login(), options)
            say("Press Ctrl-C to stop.")
            while reviewer.is_up():
                time.sleep(5)
        except KeyboardInterrupt:
            return
    raise UnavailableError("Argilla stopped answering. Run the command again.")


def add_annotator(options: Namespace) -> None:
    """Make an Argilla account for an annotator, and print its login. For an existing one, print it again."""
    from flywheel.review.reviewer import open_reviewer

    reviewer = open_reviewer(api.open_workspace())
    with reviewer.running():
        login = reviewer.add_annotator(options.name)
    if login.user != options.name:
        say(f"That is the annotator {printable(login.user)}. For somebody else, choose another name.")
    _print_login(login, options)


def _print_login(login: "Login", options: Namespace) -> None:
    if options.json:
        print_json(login._asdict())
    else:
        print(f"Argilla:  {login.url}\nUser:     {login.user}\nPassword: {login.password or '(their own)'}")
    sys.stdout.flush()


def status(options: Namespace) -> None:
    """Count what is reviewed and what waits, as of the last pull."""
    from flywheel.review.status import review_status

    counts = review_status(api.open_workspace())
    if options.json:
        print_json(counts)
    else:
        print("\n".join(f"{name.replace('_', ' '):<24}{count:>8,}" for name, count in counts.items()))


def agreement(options: Namespace) -> None:
    """Show how often annotators agree on the steps that two reviewed."""
    from flywheel.review import status

    report = status.agreement(api.open_workspace())
    if options.json:
        print_json(report)
        return
    print(f"{'Labels':>8}{'Pairs':>8}{'Agree':>8}{'Kappa':>8}  Annotator")
    for name, row in [*report.by_annotator.items(), ("(overall)", report.overall)]:
        share = "-" if row.share is None else f"{row.share:.0%}"
        kappa = "-" if row.kappa is None else f"{row.kappa:.2f}"
        print(f"{row.labels:>8,}{row.pairs:>8,}{share:>8}{kappa:>8}  {printable(name)}")
    print(f"Steps that wait for a tie-break: {report.unsettled:,}")


def export(options: Namespace) -> None:
    """Print the steps that wait for review for a spreadsheet, Label Studio or Prodigy."""
    from flywheel.review.exchange import EXPORTS

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    count = EXPORTS[options.format](api.open_workspace(), sys.stdout, answered=options.answered)
    say(f"Rows written: {count:,}. `flywheel labels import` reads them back.")


def import_file(options: Namespace) -> int:
    """Store answers from JSON lines, CSV, Label Studio or Prodigy. A bad row is refused, and the rest is kept."""
    refusals: list[str] = []
    names = dict(text.rsplit("=", 1) for text in options.annotator if "=" in text)
    annotator, *others = [text for text in options.annotator if "=" not in text] or ["imported"]
    if others:
        raise FlywheelError("With several annotators, say which is which: --annotator 1=ana --annotator 2=ben.")
    imported = api.add_labels(
        api.open_workspace(), options.file, annotator=annotator, names=names, on_refusal=refusals.append
    )
    for refusal in refusals[:_REFUSALS_SHOWN]:
        say(f"flywheel: {refusal}")
    for place in imported.returned[:_REFUSALS_SHOWN]:
        say(f"{place}: the verdict is kept, but the correction is not a valid call. `flywheel review export` says why.")
    if imported.unnamed:
        naming = " ".join(f"--annotator {number}=NAME" for number in imported.unnamed)
        say(f"Label Studio's export gives its users only numbers. To name them, once, import it again with {naming}")
    if options.json:
        print_json(asdict(imported) | {"returned": len(imported.returned), "refused": len(refusals)})
    else:
        say(
            f"Labels stored: {imported.labels:,}. Unchanged: {imported.unchanged:,}. "
            f"Superseded by a newer answer: {imported.superseded:,}. "
            f"Rows with no verdict: {imported.unanswered:,}. Refused: {len(refusals):,}."
        )
        if imported.annotators:
            say(f"Annotators: {printable(', '.join(imported.annotators))}.")
    return BAD_INPUT if refusals else 0
