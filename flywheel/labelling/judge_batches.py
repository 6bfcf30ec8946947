"""Asking the judge through files in OpenAI's batch format."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from flywheel.core.errors import FlywheelError
from flywheel.core.files import Refuse, json_records, write_atomically
from flywheel.core.json_values import as_dict
from flywheel.core.progress import progress
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.detectors.judge_answers import read_answer
from flywheel.labelling.judge_outcomes import JudgeCounts, Outcome, save_outcomes, usage_of
from flywheel.labelling.judge_queue import Job, Queue, count_backlog, unchanged
from flywheel.models.completions import Completion, batch_line, read_batch_output
from flywheel.store import judge_requests
from flywheel.store.steps import read_conversations
from flywheel.workspace import Workspace

# The most that OpenAI takes in one file.
_MAX_REQUESTS = 50_000
_MAX_BYTES = 200_000_000
_IMPORTED_TOGETHER = 200


def export_requests(
    workspace: Workspace, path: Path, max_tokens: int | None = None, *, everything: bool = False, again: bool = False
) -> JudgeCounts:
    """Write the requests that a live run would send, or `everything` that waits. They are not made again meanwhile."""
    if path.exists() and not path.is_file():
        raise FlywheelError(f"{path} is not a plain file. Give the name of the batch file to write.")
    with workspace.exclusively("judge"):
        queue, counts = Queue(workspace, max_tokens, again=again), JudgeCounts()
        if again or not _holds_pending_requests(workspace, path):
            _export(workspace, path, queue, counts, everything)
        elif queue.waiting():
            raise FlywheelError(
                f"{path} holds requests that await their answers. Give the new batch another name, "
                "or import that one's output first."
            )
        count_backlog(workspace, counts)
    return counts


def _holds_pending_requests(workspace: Workspace, path: Path) -> bool:
    with workspace.store.reading() as connection:
        pending = judge_requests.pending_requests(connection)
    lines = json_records(path, refuse=lambda problem: None) if pending and path.exists() else ()
    return any(str(as_dict(line).get("custom_id")) in pending for _, line in lines)


def _export(workspace: Workspace, path: Path, queue: Queue, counts: JudgeCounts, everything: bool) -> None:
    jobs: list[Job] = []
    lines: dict[str, bytes] = {}
    size = 0
    for job in progress("Exporting", "requests", queue.all_jobs() if everything else queue.within_budget()):
        line = batch_line(workspace.settings.judge, job.id, job.question.messages)
        if (size := size + len(line)) > _MAX_BYTES or len(jobs) == _MAX_REQUESTS:
            break
        jobs.append(job)
        lines[job.id] = line
        if not everything:
            queue.budget.charge(queue.estimate(job))
    with workspace.store.writing() as connection:
        jobs = unchanged(connection, jobs)
        judge_requests.add_requests(connection, [job.row("exported", queue.estimate(job)) for job in jobs])
        queue.budget.save(connection)
        # Inside the transaction, so that a file which cannot be written holds nothing back.
        write_atomically(path, b"".join(lines[job.id] for job in jobs))
    for job in jobs:
        counts.requests += 1
        counts.shortened += job.question.is_shortened
        counts.add_tokens(queue.estimate(job))


def import_answers(workspace: Workspace, path: Path, refuse: Refuse) -> JudgeCounts:
    """Store a batch's output. A line that cannot be read goes to `refuse`, and the rest is kept."""
    counts, taxonomy = JudgeCounts(), load_taxonomy(workspace.home)

    def count_refusal(problem: str) -> None:
        counts.refused += 1
        refuse(problem)

    with workspace.exclusively("judge"):
        lines: Iterator[tuple[str, Completion | None]]
        lines = iter(progress("Importing", "answers", read_batch_output(path, count_refusal)))
        while batch := list(islice(lines, _IMPORTED_TOGETHER)):
            outcomes = _outcomes(workspace, batch, taxonomy, counts)
            with workspace.store.writing() as connection:
                save_outcomes(connection, outcomes, counts)
        count_backlog(workspace, counts)
    return counts


def _outcomes(
    workspace: Workspace, batch: list[tuple[str, Completion | None]], taxonomy: Taxonomy, counts: JudgeCounts
) -> dict[str, Outcome]:
    """A request keeps its first readable answer, and a failure never replaces an answer that was paid for."""
    with workspace.store.reading() as connection:
        requests = judge_requests.read_requests(connection, {name for name, _ in batch if name.isascii()})
        unanswered = {row["conversation_id"] for row in requests.values() if row["state"] != "answered"}
        conversations = read_conversations(connection, unanswered)
    outcomes = {}
    for request_id, completion in batch:
        if not (row := requests.get(request_id)):
            counts.unknown += 1
        elif row["state"] == "answered" or (not completion and row["state"] in ("unreadable", "cut")):
            counts.repeated += 1
        elif not completion:
            outcomes[request_id] = Outcome()
        else:
            step_ids = dict(zip(row["step_numbers"], row["step_ids"], strict=True))
            steps = conversations.get(row["conversation_id"], [])
            answer = read_answer(completion.expecting(row["fewest_tokens"]), steps, step_ids, taxonomy, row["version"])
            outcomes[request_id] = Outcome(answer, usage_of(completion, row["input_tokens"]))
            row["state"] = answer.state
    return outcomes
