"""Commands that take traffic in."""

import signal
import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, port_number, print_json
from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say

_REFUSALS_SHOWN = 50

_NOTES = {
    "rows_already_stored": "Rows that were stored before",
    "rows_without_steps": "Rows with no assistant message",
    "traces_without_steps": "Traces with no model call of their own",
    "traces_sampled_out": "Traces left out by sampling",
    "spans_without_consent": "Spans dropped for lack of consent",
    "rows_without_consent": "Rows dropped for lack of consent",
    "consent_not_understood": "Consent values that were not understood, and withheld their turns (send true or false)",
    "conversations_erased": "Stored conversations erased for a refusal of consent",
    "anonymous_refusals": "Stored conversations with an anonymous refusal (`flywheel erase --refused` erases them)",
    "copies_without_sdk": "Other exporters' copies of spans that the SDK had not sent",
    "feedback": "Annotations taken as users' feedback",
    "labels": "Labels stored from annotations, which make cases and are not in the rate",
    "annotations_without_step": "Annotations that name no single step, or none that was read with them",
    "annotations_by_machines": "Annotations left out because a model or a program gave them",
    "traces_set_aside": "Traces set aside until `flywheel ingest --retry`",
    "refused": "Refused, while the rest was kept",
}


def register(commands: Commands) -> None:
    parser = command(commands, "receive", receive)
    parser.add_argument("--host", help="the address to listen on (default: intake.host)")
    parser.add_argument(
        "--port", type=port_number, help="the HTTP port, 0 for any; without --grpc-port it turns gRPC off"
    )
    parser.add_argument("--grpc-port", type=port_number, help="the gRPC port, 0 for any")

    parser = command(commands, "ingest", ingest, json_flag=True)
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="JSON, CSV, Parquet or .pb, or a folder")
    parser.add_argument("--from", nargs=2, dest="server", metavar=("TOOL", "URL"), help="read a running phoenix")
    parser.add_argument("--project", metavar="NAME", help="the project to read there (default: default)")
    parser.add_argument("--again", action="store_true", help="read it from the start again")
    for option, use in (("--feedback", "users' feedback"), ("--labels", "labels")):
        parser.add_argument(
            option,
            action="append",
            default=[],
            metavar="NAME",
            help=f"take this annotation of another tool as {use}; 'NAME<3' or NAME=A,B says which values are bad",
        )
    parser.add_argument("--retry", action="store_true", help="also try the traces that were set aside")

    command(commands, "doctor", doctor)
    command(commands, "scrub", scrub).add_argument("file", type=Path, help="JSON lines, gzipped or not")


def receive(options: Namespace) -> None:
    """Receive OTLP traces and logs into the encrypted spool, until stopped."""
    from flywheel.intake.receiver import receiving

    workspace = api.open_workspace()
    settings = workspace.settings.intake
    port, grpc_port = options.port, options.grpc_port
    if port is None:
        port = settings.port
        if grpc_port is None and settings.grpc:
            grpc_port = settings.grpc_port
    stops: list[int] = []
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda received, _: stops.append(received)))
        stack.enter_context(receiving(workspace, options.host or settings.host, port, grpc_port))
        while not stops:
            time.sleep(0.1)


def ingest(options: Namespace) -> int:
    """Scrub and store OTLP files, chat rows and other tools' traces. With no path, empty the spool."""
    from flywheel.erasure.waiting import finish_any_erasures
    from flywheel.intake.ingest import drain_spool, ingest_server

    refusals = 0

    def tell(problem: str) -> None:
        nonlocal refusals
        refusals += 1
        if refusals <= _REFUSALS_SHOWN:
            say(problem)
        elif refusals == _REFUSALS_SHOWN + 1:
            say("Further refusals are only counted.")

    if (options.paths or options.server) and options.retry:
        raise FlywheelError("--retry works on the spool. Run it without a path.")
    if options.server and options.paths:
        raise FlywheelError("--from reads a server. Give the files in a command of their own.")
    if not options.server and (options.project or options.again):
        raise FlywheelError("--project and --again are about a server. Add --from phoenix URL.")
    if (options.feedback or options.labels) and not (options.paths or options.server):
        raise FlywheelError("--feedback and --labels are about another tool's traces. Give its export, or --from.")
    chosen = {"feedback": options.feedback, "labels": options.labels}
    workspace = api.open_workspace()
    if options.paths:
        counts = api.ingest(workspace, options.paths, on_refusal=tell, **chosen)
    elif options.server:
        name, url = options.server
        counts = ingest_server(workspace, name, url, options.project, again=options.again, on_refusal=tell, **chosen)
        finish_any_erasures(workspace)
    else:
        counts = drain_spool(workspace, only_idle=False, retry=options.retry)
        finish_any_erasures(workspace)  # of values that were recognised late, and of withdrawn consent
    numbers = asdict(counts)
    if options.json:
        print_json(numbers)
    else:
        notes = [f"{note}: {numbers[name]:,}." for name, note in _NOTES.items() if numbers[name]]
        say("\n".join([f"Steps stored: {counts.steps:,}. Conversations: {counts.conversations:,}.", *notes]))
    return BAD_INPUT if counts.refused or counts.traces_set_aside else 0


def doctor(options: Namespace) -> None:
    """Look for damage in the workspace. Then say what is arriving, what it lacks, and which setting mends that."""
    from flywheel.intake.doctor import diagnose
    from flywheel.intake.health import describe_intake
    from flywheel.status.checkup import check_workspace

    workspace = api.open_workspace()
    print(check_workspace(workspace), describe_intake(workspace), diagnose(workspace), sep="\n\n")


def scrub(options: Namespace) -> int:
    """Preview scrubbing: print each line of a file scrubbed, and store nothing.

    A chat row stays a chat row. A row {id, text} also gets the spans of what was replaced, as offsets into the input.
    """
    from flywheel.intake.scrub_preview import scrubbed_rows

    refusals = 0

    def refuse(problem: str) -> None:
        nonlocal refusals
        refusals += 1
        say(f"flywheel: {problem}")

    for row in scrubbed_rows(api.open_workspace(), options.file, refuse):
        print_json(row)
    return BAD_INPUT if refusals else 0
