"""Runs on disk: one JSON line about the run, then one for each attempt. A baseline is a copy of such a file."""

from collections import defaultdict
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from flywheel.core.errors import FlywheelError
from flywheel.core.files import json_records, write_atomically
from flywheel.core.json_text import parse
from flywheel.core.section import validated
from flywheel.models.finish_reasons import CALL_REJECTED, REJECTION_CODES, early_end_of, finish_reason_of
from flywheel.models.llm import Reply
from flywheel.regression.cases import encode_quickly
from flywheel.regression.sets import check_format
from flywheel.regression.transcript import Transcript
from flywheel.scoring.contract import Contract
from flywheel.settings.regression import Name
from flywheel.store.contents import encode
from flywheel.workspace import Workspace

Subset = Literal["all", "smoke", "some"]


class Fingerprint(BaseModel):
    """Digests of what shaped a run's replies."""

    settings: str
    prompt: str
    # What a Python candidate loaded: `files` are relative to `project`, which is relative to the workspace.
    project: str = ""
    files: dict[str, str | None] = {}
    variables: dict[str, str] = {}
    listings: dict[str, str] = {}  # of the files that each of an application's `sources` matches


class RunHeader(BaseModel):
    """Holds no trace text and no key."""

    format: int
    id: str
    candidate: Name
    settings: dict[str, Any]
    set_name: Name
    set_version: str
    subset: Subset
    repeats: int
    contract: Contract
    contract_option: str | None = None  # the name or path that `run --contract` gave
    fingerprint: Fingerprint | None = None
    versions: dict[str, Any]
    started_at: datetime
    finished_at: datetime | None = None
    requests: int | None = None  # tells a whole file from one that was cut between two lines
    abandoned_cost: float = 0.0  # of tasks that were cut short, and started again on resuming
    summary: dict[str, Any] = {}

    @property
    def ended_at(self) -> datetime:
        return self.finished_at or self.started_at

    def follows(self, other: "RunHeader") -> bool:
        return (self.candidate, self.set_name) == (other.candidate, other.set_name) and self.started_at > other.ended_at


class Opinion(BaseModel):
    """What the judge said of a reply that was unjudged. With no class, it found the reply sound."""

    judge: str
    error_class: str | None = None
    confidence: float = 0.0
    reason: str = ""


class Attempt(BaseModel):
    """One try at one case: a reply, or the reason that there is none.

    A whole task also has a transcript. Its reply holds the last text, no calls, and the usage of all turns.
    """

    case_id: str
    conversation_id: str
    question: str
    repeat: int
    reply: Reply | None = None
    transcript: Transcript | None = None
    error: str | None = None
    error_body: str | None = None
    latency_ms: float | None = None
    cost: float | None = None
    opinion: Opinion | None = None

    def line(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        if reply := self.reply:
            calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in reply.calls]
            usage = reply.usage and {name: getattr(reply.usage, name) for name in ("input_tokens", "output_tokens")}
            fields["reply"] = {
                "text": reply.text,
                "calls": calls,
                "usage": usage,
                "model": reply.model,
                "raw": reply.raw,
                "finish_reason": reply.finish_reason,
            }
        if self.opinion:
            fields["opinion"] = self.opinion.model_dump()
        if self.transcript:
            fields["transcript"] = asdict(self.transcript)
        return encode_quickly(fields) + b"\n"


@dataclass(frozen=True)
class Run:
    header: RunHeader
    attempts: list[Attempt]

    def by_case(self) -> dict[tuple[str, str], list[Attempt]]:
        """Attempts by case id and question."""
        grouped = defaultdict(list)
        for attempt in self.attempts:
            grouped[attempt.case_id, attempt.question].append(attempt)
        return dict(grouped)


def runs_folder(workspace: Workspace) -> Path:
    return workspace.home / "runs"


def baselines_folder(workspace: Workspace) -> Path:
    return workspace.home / "baselines"


def write_run(path: Path, run: Run) -> None:
    header = run.header.model_copy(update={"requests": len(run.attempts) if run.header.finished_at else None})
    lines = [encode(header.model_dump(mode="json")) + b"\n", *(attempt.line() for attempt in run.attempts)]
    write_atomically(path, b"".join(lines))


def read_header(path: Path) -> RunHeader:
    with closing(json_records(path)) as records:  # type: ignore[type-var]
        place, record = next(records, (str(path), None))
    check_format(record, place)
    return validated(RunHeader, record, place)


def read_run(path: Path) -> Run:
    header = read_header(path)
    # A kill can cut the last line of an unfinished run. That request is simply made again.
    records = list(json_records(path) if header.finished_at else json_records(path, refuse=lambda _: None))
    attempts = [_with_finish_reason(validated(Attempt, record, place)) for place, record in records[1:]]
    if header.finished_at and header.requests != len(attempts):
        raise FlywheelError(f"{path}: has {len(attempts)} of its {header.requests} replies. Copy the whole file again.")
    return Run(header, attempts)


def _with_finish_reason(attempt: Attempt) -> Attempt:
    """Runs of 0.1.0 have it only in their raw replies, and hold a rejected call as a provider error."""
    if attempt.reply and not attempt.reply.finish_reason:
        raws = [turn.raw for turn in attempt.transcript.turns] if attempt.transcript else [attempt.reply.raw]
        if reason := next(filter(early_end_of, map(finish_reason_of, raws)), None):
            attempt.reply = replace(attempt.reply, finish_reason=reason)
    elif attempt.error:
        body = parse(attempt.error_body or "")  # a long one was cut, but the error names its code
        reason = next((code for code in REJECTION_CODES if code in attempt.error), finish_reason_of(body))
        if early_end_of(reason) == CALL_REJECTED:
            attempt.reply = Reply(raw=body if isinstance(body, dict) else attempt.error_body, finish_reason=reason)
            attempt.error = attempt.error_body = None
    return attempt


def list_runs(workspace: Workspace) -> list[RunHeader]:
    """Finished runs, in the order that they finished, since a resumed run may have started before another."""
    return sorted(map(read_header, runs_folder(workspace).glob("*.jsonl")), key=lambda header: header.ended_at)


def load_run(workspace: Workspace, header: RunHeader) -> Run:
    return read_run(runs_folder(workspace) / f"{header.id}.jsonl")


def runs_of(workspace: Workspace, candidate: str | Path, set_name: str | None = None) -> list[RunHeader]:
    """A candidate's runs on one set, oldest first. By default, on the set of its latest."""
    own = [header for header in list_runs(workspace) if header.candidate == candidate]
    return [header for header in own if header.set_name == (set_name or own[-1].set_name)]


def find_run(workspace: Workspace, reference: str | Path, set_name: str | None = None) -> Run:
    """A candidate's latest run, a run by its id, or a run's file."""
    headers = [
        header
        for header in list_runs(workspace)
        if reference == header.id or (reference == header.candidate and set_name in (None, header.set_name))
    ]
    if headers:
        if reference != headers[-1].id:
            refuse_if_superseded(workspace, headers[-1])
        return load_run(workspace, headers[-1])
    if not Path(reference).is_file():
        where = f" on the set {set_name}" if set_name else ""
        raise FlywheelError(
            f"'{reference}' is not a file, a run, or a candidate that has been run{where}. "
            "Start with `flywheel run`, or choose from `flywheel runs list`."
        )
    run = read_run(Path(reference))
    if not run.header.finished_at:
        raise FlywheelError(f"{reference}: this run did not finish. Run its candidate again to resume it.")
    return run


def find_whole_run(workspace: Workspace, reference: str | Path, set_name: str | None = None) -> Run:
    """As `find_run`, but a candidate's latest run of the whole set comes before any smaller one."""
    found = find_run(workspace, reference, set_name)
    whole = [header for header in runs_of(workspace, reference, set_name) if header.subset == "all"]
    return load_run(workspace, whole[-1]) if whole and found.header.subset != "all" else found


def refuse_if_superseded(workspace: Workspace, run: RunHeader) -> None:
    """Otherwise today's outage would pass the gate on yesterday's replies."""
    for later in map(read_header, runs_folder(workspace).glob("*.partial")):
        if later.follows(run):
            raise FlywheelError(
                f"The latest run of {run.candidate} has not finished. Resume it with `flywheel run {run.candidate}`."
            )
