"""The judge's command."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from flywheel import api
from flywheel.cli.common import BAD_INPUT, Commands, command, print_json

if TYPE_CHECKING:
    from flywheel.labelling.judge_outcomes import JudgeCounts

_NOTES = {
    "shortened": "Requests with a text too long for a window, which lost its middle: {:,}. Raise window_tokens.",
    "unreadable": "Unreadable answers: {:,}. They are not believed, and only --again asks for them again.",
    "cut": "Answers that were cut off, or whose server read only a part of the request: {:,}. They are not believed. "
    "Raise the output limit in parameters, or keep window_tokens below the server's context, and use --again.",
    "dropped_findings": "Findings dropped for a quote, step or class that is not there: {:,}.",
    "repeated": "Lines for requests that had their answer already: {:,}.",
    "unknown": "Answers that match no request: {:,}. They are another workspace's, or their text was erased since.",
    "pending": "Exported requests that await --import: {:,}. If their batch is lost, --again makes them again.",
}


def register(commands: Commands) -> None:
    parser = command(commands, "judge", judge, json_flag=True)
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--export", type=Path, metavar="FILE", help="write the requests as a batch file, and ask nobody")
    files.add_argument("--import", type=Path, metavar="FILE", dest="answers", help="read a batch's output")
    limits = parser.add_mutually_exclusive_group()
    limits.add_argument("--budget", type=int, metavar="TOKENS", help="today's budget, in place of daily_tokens")
    limits.add_argument("--all", action="store_true", help="with --export: skip sampling and the budget")
    parser.add_argument("--again", action="store_true", help="also repeat requests that got no readable answer")


def judge(options: Namespace) -> int:
    """Have your own LLM read conversations and mark faulty steps.

    Scrubbed text leaves the machine: it goes to the model under [judge] in flywheel.toml, or into the batch file.
    """
    from flywheel.core.progress import say

    counts = api.judge(
        api.open_workspace(),
        budget=options.budget,
        export=options.export,
        everything=options.all,
        answers=options.answers,
        again=options.again,
    )
    if options.json:
        print_json(asdict(counts))
    else:
        say("\n".join(_summary(counts, options)))
    is_wrong_file = counts.unknown and not (counts.answered or counts.repeated) and options.answers
    return BAD_INPUT if counts.refused or is_wrong_file else 0


def _summary(counts: JudgeCounts, options: Namespace) -> list[str]:
    tokens = f"{counts.input_tokens:,} in and {counts.output_tokens:,} out"
    if options.export and counts.requests:
        lines = [
            f"Wrote {counts.requests:,} requests to {options.export}. Tokens: about {tokens}.",
            "It holds scrubbed text, which leaves the machine when you submit it. `flywheel erase` does not reach it.",
        ]
    elif options.export:
        lines = ["No new request was written."]
    elif counts.requests or options.answers:
        lines = [
            f"Answers read: {counts.answered:,}. Steps judged: {counts.steps:,}, and marked as likely faults: "
            f"{counts.marked:,}. Tokens: {tokens}."
        ]
    else:
        lines = ["Nothing was asked."]
    lines += [note.format(count) for name, note in _NOTES.items() if (count := getattr(counts, name))]
    if counts.failed:
        reason = f" ({counts.failure})" if counts.failure else ""
        lines.append(f"Requests that the provider failed{reason}: {counts.failed:,}. A later run makes them again.")
    if counts.waiting and options.all:
        lines.append(f"Conversations left for another file: {counts.waiting:,}.")
    elif counts.waiting and not options.answers:
        lines.append(f"Conversations left: {counts.waiting:,}. They wait for tomorrow's budget, or a larger --budget.")
    return lines + (["`flywheel label` puts the answers into the pre-labels."] if counts.steps else [])
