"""Review outside the review tool: a file of what waits, and the import of its answers."""

import csv
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import IO

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import inert_cell, spelled_out
from flywheel.core.files import Refuse, stop_at_refusal
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.records import Label
from flywheel.review import label_studio, prodigy
from flywheel.review.annotators import ANONYMOUS, name_rows
from flywheel.review.answers import Submission, check_submissions, store_checked
from flywheel.review.label_files import ANSWER_COLUMNS, Row, read_rows
from flywheel.review.plain_chat import text_before, whole_text
from flywheel.review.presentation import SECTION_TITLES
from flywheel.review.reviewer import Queue, Reply, Task
from flywheel.review.scrubbing import scrub_replies
from flywheel.review.tasks import OpenTask, in_records, open_tasks, task_batches
from flywheel.store.answers import imported_times, set_imported_times
from flywheel.store.labels import labels_by_people
from flywheel.store.steps import stored_among
from flywheel.workspace import Workspace

_SHOWN_COLUMNS = ("reason", "request", "step", "evidence", "result", "schema", "history", "tools", "instructions")
_CELL_CHARACTERS = 32_000  # Excel's limit is 32,767
_UNDATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Imported:
    labels: int  # new or changed
    unchanged: int
    superseded: int  # by a newer answer of the same person
    unanswered: int
    returned: list[str]  # the places of corrections that cannot be used
    annotators: list[str]  # whose answers the file holds
    unnamed: list[str]  # Label Studio's user numbers that nobody has named


def import_labels(
    workspace: Workspace,
    source: Path | Iterable[object],
    annotator: str = ANONYMOUS,
    refuse: Refuse = stop_at_refusal,
    names: Mapping[str, str] | None = None,
) -> Imported:
    """Store the answers of a file or of rows as people's labels.

    `annotator` is the author of rows that name none, and `names` says who the annotators of other rows are.
    """
    taxonomy = load_taxonomy(workspace.home)
    rows = list(read_rows(source, refuse, taxonomy.classes))
    answered = [row for row in rows if row.reply.verdict]
    with workspace.store.reading() as connection:
        known = stored_among(connection, [row.step_id for row in answered])
        named = name_rows(connection, answered, annotator, names or {})
    authored, refused = [], 0
    for row in named.rows:
        row = replace(row, reply=replace(row.reply, classes=tuple(map(taxonomy.current_name, row.reply.classes))))
        if problem := _problem(row, known, taxonomy):
            refuse(f"{row.place}: {problem}")
            refused += 1
        if row.step_id in known and (row.claims_order or not problem):  # an older answer must not stand in for it
            authored.append(row)
    with workspace.exclusively("review"):
        if named.accounts or named.renames:
            with workspace.store.writing() as connection:
                named.store(connection)
        newest, doubts = _newest_rows(workspace, authored)
        standing = [row for row in newest if not _problem(row, known, taxonomy)]
        for doubt in doubts:
            refuse(doubt)
        replies = scrub_replies(workspace, [(row.step_id, row.reply) for row in standing])
        submissions = [
            Submission(
                step_id=row.step_id, author=row.annotator or annotator, reply=reply, taxonomy_version=taxonomy.version
            )
            for row, reply in zip(standing, replies, strict=True)
        ]
        checked = check_submissions(workspace, submissions)
        with workspace.store.writing() as connection:
            count = store_checked(workspace, connection, checked)
            set_imported_times(connection, {(row.step_id, row.annotator): row.time for row in standing if row.time})
    returned = [row.place for row, item in zip(standing, checked, strict=True) if item.reason]
    superseded = max(0, len(answered) - refused - len(standing) - len(doubts))
    authors = sorted({item.label.author for item in checked})
    unanswered = len(rows) - len(answered)
    return Imported(count, len(checked) - count, superseded, unanswered, returned, authors, named.unnamed)


def _problem(row: Row, known: Collection[str], taxonomy: Taxonomy) -> str | None:
    if row.step_id not in known:
        return "this workspace has no such step. Use a step_id from `flywheel review export`."
    if not taxonomy.classes.keys() >= set(row.reply.classes):
        return f"a class is not in the taxonomy. Use: {', '.join(taxonomy.classes)}."
    if row.reply.verdict != "error" and row.reply.correction:
        return "only an error can have a correction. Change the verdict, or clear the correction."
    return None


def _newest_rows(workspace: Workspace, rows: Iterable[Row]) -> tuple[list[Row], list[str]]:
    """Each person's newest row on each step, oldest first, unless an earlier import held a newer answer.

    Label Studio lists the newest first, and a log last. Where nothing tells which is newer, a refusal is returned.
    """
    by_person: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        by_person[row.step_id, row.annotator].append(row)
    with workspace.store.reading() as connection:
        imported = imported_times(connection)
    standing, doubts = [], []
    for key, answers in by_person.items():
        if (newest := _newest(answers)) is None:
            doubts.append(
                f"{answers[-1].place}: this annotator answered the step differently at {answers[0].place}, and the "
                "times do not say which is newer. Write updated_at as 2026-03-01T09:00:00Z, or keep one row."
            )
        elif not (newest.time and (before := imported.get(key)) and newest.time < before):
            standing.append(newest)
    return sorted(standing, key=lambda row: row.time or _UNDATED), doubts


def _newest(rows: list[Row]) -> Row | None:
    """By time, or else by Label Studio's rising ids, or else the last. None if the file's own order is in doubt."""
    last_first = rows[::-1]
    if all(row.time for row in rows):
        return max(last_first, key=lambda row: (row.time, row.number or 0))
    if all(row.number is not None for row in rows):
        return max(last_first, key=lambda row: row.number or 0)
    is_in_doubt = any(row.claims_order for row in rows) and len({row.reply for row in rows}) > 1
    return None if is_in_doubt else rows[-1]


def export_csv(workspace: Workspace, output: IO[str], *, answered: bool = False) -> int:
    """Write the steps that wait for a person, or else people's answers, as `import_labels` reads them."""
    writer = csv.DictWriter(output, (*ANSWER_COLUMNS, *_SHOWN_COLUMNS, "conversation"), extrasaction="ignore")
    output.write("\ufeff")  # without it Excel does not read UTF-8
    writer.writeheader()
    count = 0
    for task, label in _answered(workspace) if answered else _waiting(workspace):
        row = {"step_id": task.step_id} | (_answer_cells(label) if label else {}) | _fitted(_cells(task))
        writer.writerow({name: inert_cell(text) for name, text in row.items()})
        count += 1
    return count


def export_prodigy(workspace: Workspace, output: IO[str], *, answered: bool = False) -> int:
    taxonomy, count = load_taxonomy(workspace.home), 0
    for task, label in _answered(workspace) if answered else _waiting_records(workspace):
        record = prodigy.task_of(*_ids_and_text(task), taxonomy) | (prodigy.answer_of(label) if label else {})
        output.write(json.dumps(record) + "\n")
        count += 1
    return count


def export_label_studio(workspace: Workspace, output: IO[str], *, answered: bool = False) -> int:
    if answered:
        raise FlywheelError("Label Studio takes answers only from its own users. Export them as csv or prodigy.")
    taxonomy = load_taxonomy(workspace.home)
    tasks = [label_studio.task_of(*_ids_and_text(task), taxonomy) for task, _ in _waiting_records(workspace)]
    output.write(json.dumps(tasks) + "\n")
    return len(tasks)


EXPORTS = {"csv": export_csv, "label-studio": export_label_studio, "prodigy": export_prodigy}


def _waiting(workspace: Workspace) -> Iterator[tuple[Task, Label | None]]:
    with workspace.store.reading() as connection:
        wanted = [item for item in open_tasks(connection) if item.queue is not Queue.ALTERNATIVE]
    for tasks, _ in task_batches(workspace, in_records(wanted)):
        yield from ((task, None) for task in tasks)


def _waiting_records(workspace: Workspace) -> Iterator[tuple[Task, Label | None]]:
    """One task stands for all the steps that are together."""
    for _, record in groupby(_waiting(workspace), key=lambda item: item[0].together or (item[0].queue, item[0].key)):
        yield next(record)


def _answered(workspace: Workspace) -> Iterator[tuple[Task, Label | None]]:
    with workspace.store.reading() as connection:
        votes = labels_by_people(connection)
    for tasks, _ in task_batches(workspace, [OpenTask(step_id, Queue.REVIEW, step_id) for step_id in votes]):
        yield from ((task, label) for task in tasks for label in votes[task.step_id])


def _answer_cells(label: Label) -> dict[str, str]:
    cells = (
        label.step_id,
        label.verdict,
        ", ".join(label.classes),
        Reply.of(label).correction,
        label.note,
        label.author,
    )
    return {name: spelled_out(cell or "") for name, cell in zip(ANSWER_COLUMNS, cells, strict=True)}


def _cells(task: Task) -> dict[str, str]:
    """A conversation's rows read from top to bottom, so each shows only what the rows above it do not."""
    if not task.together:
        return task.sections
    number = task.together.index(task.step_id) + 1
    repeated = ("history",) if number == 1 else ("history", "tools", "instructions")
    cells = {name: text for name, text in task.sections.items() if name not in repeated}
    place = f"{task.together[0]}: step {number} of {len(task.together)}"
    return cells | {"request": text_before(task.chat, number), "conversation": place}


def _ids_and_text(task: Task) -> tuple[tuple[str, ...], str]:
    """For a tool that shows one plain text."""
    if len(task.together) > 1:
        return task.together, whole_text(task.chat)
    shown = [name for name in _SHOWN_COLUMNS if name in task.sections]
    return (task.step_id,), "\n\n".join(f"{SECTION_TITLES[name].upper()}\n{task.sections[name]}" for name in shown)


def _fitted(sections: dict[str, str]) -> dict[str, str]:
    return {
        name: text if len(text) < _CELL_CHARACTERS else f"[...] {text[-_CELL_CHARACTERS:]}"
        for name, text in sections.items()
    }
