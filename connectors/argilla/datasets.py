"""Our datasets on an Argilla server: one for each queue and taxonomy version, since published options are fixed."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import Any

from flywheel.core.taxonomy import Taxonomy
from flywheel.review.reviewer import Answer, Change, Queue, Record, Reply, Task, TooLargeError

from .api import Api, BodyTooLargeError
from .forms import Form, field_definitions, filter_definitions, guidelines, question_definitions

_NAME = re.compile(rf"(?P<queue>{'|'.join(Queue)}) \(taxonomy (?P<version>.+)\)")
_PAGE = 500  # Argilla's limit for a batch
_UPLOAD_BYTES = 1_000_000  # under nginx's default limit. Also, annotators cannot submit while a batch is being written
_WITHHELD = "This step's text is too large for the server. Skip it: `flywheel review push` says what to do."


def in_batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _size(item: dict[str, Any]) -> int:
    return len(json.dumps(item, ensure_ascii=False).encode())


def _upload_batches(items: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    batch: list[dict[str, Any]] = []
    total = 0
    for item in items:
        size = _size(item)
        if batch and (total + size > _UPLOAD_BYTES or len(batch) == _PAGE):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch


@dataclass(frozen=True)
class Dataset:
    api: Api
    id: str
    queue: Queue
    taxonomy_version: str
    answers_needed: int

    @cached_property
    def form(self) -> Form:
        return Form({question["name"]: question for question in self.api.items(f"/datasets/{self.id}/questions")})

    def upsert(self, tasks: Sequence[Task]) -> tuple[list[Record], dict[str, int]]:
        """The records, and by step id the sizes of those that the server finds too large."""
        records, too_large, step_ids = [], {}, {task.key: task.step_id for task in tasks}
        for batch in _upload_batches({"external_id": task.key} | self.form.content(task) for task in tasks):
            replies = self.api.bulk("PUT", f"/datasets/{self.id}/records/bulk", batch)
            for item, reply in zip(batch, replies, strict=True):
                if reply:
                    records.append(self._record(reply, ()))
                else:
                    too_large[step_ids[item["external_id"]]] = _size(item)
        return records, too_large

    def reopen(self, records: Sequence[Record]) -> None:
        """Argilla counts a record's answers again when it is upserted, but not when it deletes a user's."""
        for batch in in_batches(records, _PAGE):
            list(self.api.bulk("PUT", f"/datasets/{self.id}/records/bulk", [{"id": record.id} for record in batch]))

    def records(self, names: dict[str, str]) -> Iterator[Record]:
        """Every record, since a filter on time misses edited answers. `names` are the users' names by id."""
        for offset in count(step=_PAGE):
            query = {"include": "responses,suggestions", "offset": offset, "limit": _PAGE}
            items = self.api.call("GET", f"/datasets/{self.id}/records", params=query)["items"]
            for item in items:
                answers = tuple(
                    Answer(
                        account=response["user_id"],
                        author=names.get(response["user_id"], response["user_id"]),
                        status=response["status"],
                        reply=self.form.reply(response, item["suggestions"]),
                        time=datetime.fromisoformat(response["updated_at"]),
                    )
                    for response in item["responses"]
                )
                is_short = sum(answer.is_submitted for answer in answers) < self.answers_needed
                yield replace(self._record(item, answers), is_stranded=is_short and item["status"] == "completed")
            if len(items) < _PAGE:
                return

    def rewrite(self, change: Change) -> None:
        # Read again, since scrubbing takes long enough for an annotator to edit an answer.
        item = self.api.call("GET", f"/records/{change.record.id}")
        for response in item["responses"]:
            reply = self.form.reply(response, item["suggestions"])
            # An answer may hold a copy of the pre-filled call, which must not outlive the text that it came from.
            has_copy = not reply.correction and "correction" in (response.get("values") or {})
            if reply in change.replies or (change.task and has_copy):
                values = self.form.values(change.replies.get(reply, reply), response["status"] == "submitted")
                self.api.call("PUT", f"/responses/{response['id']}", {"status": response["status"], "values": values})
        if change.task:
            self._show(change.record, change.task)

    def _show(self, record: Record, task: Task) -> None:
        """Unlike an upsert, this also drops the suggestions that the task no longer has."""
        content = self.form.content(task)
        try:
            self.api.call("PATCH", f"/records/{record.id}", content)
        except BodyTooLargeError:
            # The old text may hold what was erased, so it goes even though the new text cannot come.
            notice = replace(task, sections={"about": f"{task.step_id}\n{_WITHHELD}"}, suggestion=Reply())
            self.api.call("PATCH", f"/records/{record.id}", self.form.content(notice))
            raise TooLargeError({task.step_id: _size(content)}) from None

    def delete(self, records: Sequence[Record]) -> None:
        for batch in in_batches(records, 100):
            ids = ",".join(record.id for record in batch)
            self.api.call("DELETE", f"/datasets/{self.id}/records", params={"ids": ids})

    def _record(self, item: dict[str, Any], answers: tuple[Answer, ...]) -> Record:
        return Record(
            id=item["id"],
            dataset=self.id,
            queue=self.queue,
            key=item.get("external_id") or "",
            taxonomy_version=self.taxonomy_version,
            answers=answers,
        )


def find_datasets(api: Api, workspace_id: str) -> list[Dataset]:
    return [
        Dataset(api, item["id"], Queue(name["queue"]), name["version"], item["distribution"]["min_submitted"])
        for item in _listed(api, workspace_id)
        if item["status"] == "ready" and (name := _NAME.fullmatch(item["name"]))
    ]


def create_dataset(api: Api, workspace_id: str, queue: Queue, taxonomy: Taxonomy) -> Dataset:
    name = f"{queue} (taxonomy {taxonomy.version})"
    for item in _listed(api, workspace_id):
        if item["name"] == name and item["status"] == "draft":  # left by a run that was killed
            api.call("DELETE", f"/datasets/{item['id']}")
    definition = {
        "name": name,
        "workspace_id": workspace_id,
        "guidelines": guidelines(taxonomy),
        "distribution": {"strategy": "overlap", "min_submitted": queue.answers_needed},
    }
    dataset_id = api.call("POST", "/datasets", definition)["id"]
    parts = {
        "fields": field_definitions(),
        "questions": question_definitions(queue, taxonomy),
        "metadata-properties": filter_definitions(),
    }
    for kind, definitions in parts.items():
        for part in definitions:
            api.call("POST", f"/datasets/{dataset_id}/{kind}", part)
    api.call("PUT", f"/datasets/{dataset_id}/publish")
    return Dataset(api, dataset_id, queue, taxonomy.version, queue.answers_needed)


def _listed(api: Api, workspace_id: str) -> list[dict[str, Any]]:
    return [item for item in api.items("/me/datasets") if item["workspace_id"] == workspace_id]
