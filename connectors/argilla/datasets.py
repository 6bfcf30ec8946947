"""Our datasets on an Argilla server: one for each queue, form and taxonomy version, since published ones are fixed."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count, groupby
from typing import Any

from flywheel.core.taxonomy import Taxonomy
from flywheel.review.chat import Chat
from flywheel.review.reviewer import Answer, Change, Queue, Record, Reply, Task, TooLargeError

from .api import Api, BodyTooLargeError
from .forms import Form, field_definitions, filter_definitions, guidelines, question_definitions, together_in

_NAME = re.compile(rf"(?P<queue>{'|'.join(Queue)})(?P<whole>, conversations)? \(taxonomy (?P<version>.+)\)")
_PAGE = 500  # Argilla's limit for a batch
_UPLOAD_BYTES = 1_000_000  # under nginx's default limit. Also, annotators cannot submit while a batch is being written
_WITHHELD = "This record's text is too large for the server. Skip it: `flywheel review push` says what to do."


def in_batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _size(item: dict[str, Any]) -> int:
    return len(json.dumps(item, ensure_ascii=False).encode())


def _external_id(task: Task) -> str:
    """Other steps make another record, or the numbers in an answer would come to mean other steps."""
    return hashlib.sha256(repr(task.together).encode()).hexdigest()[:24] if task.together else task.key


def _ids(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(record.id for record in records))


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
    is_whole: bool  # its records are conversations
    taxonomy_version: str
    answers_needed: int

    @cached_property
    def form(self) -> Form:
        fields, questions = (self.api.items(f"/datasets/{self.id}/{kind}") for kind in ("fields", "questions"))
        return Form({field["name"] for field in fields}, {question["name"]: question for question in questions})

    def upsert(self, tasks: Sequence[Task]) -> tuple[list[Record], dict[str, int]]:
        """The records, and by step id the sizes of those that the server finds too large."""
        by_record = {key: list(group) for key, group in groupby(tasks, key=_external_id)}
        records, too_large = [], {}
        for batch in _upload_batches({"external_id": key} | self.form.content(part) for key, part in by_record.items()):
            replies = self.api.bulk("PUT", f"/datasets/{self.id}/records/bulk", batch)
            for item, reply in zip(batch, replies, strict=True):
                sent = by_record[item["external_id"]]
                if reply:
                    records += [self._record(reply, task.key) for task in sent]
                else:
                    too_large[sent[0].step_id] = _size(item)
        return records, too_large

    def reopen(self, records: Sequence[Record]) -> None:
        """Argilla counts a record's answers again when it is upserted, but not when it deletes a user's."""
        for batch in in_batches(_ids(records), _PAGE):
            list(self.api.bulk("PUT", f"/datasets/{self.id}/records/bulk", [{"id": each} for each in batch]))

    def records(self, names: dict[str, str]) -> Iterator[Record]:
        """Every record, since a filter on time misses edited answers. `names` are the users' names by id."""
        for offset in count(step=_PAGE):
            query = {"include": "responses,suggestions", "offset": offset, "limit": _PAGE}
            items = self.api.call("GET", f"/datasets/{self.id}/records", params=query)["items"]
            for item in items:
                yield from self._with_answers(item, names)
            if len(items) < _PAGE:
                return

    def rewrite(self, changes: Sequence[Change]) -> None:
        """They are one record's, and so have the same replies."""
        record, replacements = changes[0].record, changes[0].replies
        tasks = [change.task for change in changes if change.task]
        # Read again, since scrubbing takes long enough for an annotator to edit an answer.
        item = self.api.call("GET", f"/records/{record.id}")
        for response in item["responses"]:
            old = self.form.replies(item, response)
            new = [replacements.get(reply, reply) for reply in old]
            # An answer may hold a copy of the pre-filled call, which must not outlive the text that it came from.
            has_copy = not any(reply.correction for reply in old) and "correction" in (response.get("values") or {})
            if new != old or (tasks and has_copy):
                values = self.form.rewritten(response, new)
                self.api.call("PUT", f"/responses/{response['id']}", {"status": response["status"], "values": values})
        if tasks:
            self._show(record, tasks)

    def _show(self, record: Record, tasks: Sequence[Task]) -> None:
        """Unlike an upsert, this also drops the suggestions that the task no longer has."""
        content, first = self.form.content(tasks), tasks[0]
        try:
            self.api.call("PATCH", f"/records/{record.id}", content)
        except BodyTooLargeError:
            # The old text may hold what was erased, so it goes even though the new text cannot come.
            notice = replace(
                first, chat=Chat([], about=f"{first.step_id}\n{_WITHHELD}"), sections={}, suggestion=Reply()
            )
            self.api.call("PATCH", f"/records/{record.id}", self.form.content([notice]))
            raise TooLargeError({first.step_id: _size(content)}) from None

    def delete(self, records: Sequence[Record]) -> None:
        for batch in in_batches(_ids(records), 100):
            self.api.call("DELETE", f"/datasets/{self.id}/records", params={"ids": ",".join(batch)})

    def _with_answers(self, item: dict[str, Any], names: dict[str, str]) -> Iterator[Record]:
        responses = [(response, self.form.replies(item, response)) for response in item["responses"]]
        is_short = sum(response["status"] == "submitted" for response, _ in responses) < self.answers_needed
        for place, key in enumerate(together_in(item) or [item.get("external_id") or ""]):
            answers = tuple(
                Answer(
                    account=response["user_id"],
                    author=names.get(response["user_id"], response["user_id"]),
                    status=response["status"],
                    reply=replies[place],
                    time=datetime.fromisoformat(response["updated_at"]),
                )
                for response, replies in responses
            )
            yield replace(
                self._record(item, key), answers=answers, is_stranded=is_short and item["status"] == "completed"
            )

    def _record(self, item: dict[str, Any], key: str) -> Record:
        return Record(
            id=item["id"],
            dataset=self.id,
            queue=self.queue,
            key=key,
            taxonomy_version=self.taxonomy_version,
            together=together_in(item),
        )


def find_datasets(api: Api, workspace_id: str) -> list[Dataset]:
    return [
        Dataset(
            api,
            item["id"],
            Queue(name["queue"]),
            bool(name["whole"]),
            name["version"],
            item["distribution"]["min_submitted"],
        )
        for item in _listed(api, workspace_id)
        if item["status"] == "ready" and (name := _NAME.fullmatch(item["name"]))
    ]


def create_dataset(api: Api, workspace_id: str, queue: Queue, is_whole: bool, taxonomy: Taxonomy) -> Dataset:
    name = f"{queue}{', conversations' * is_whole} (taxonomy {taxonomy.version})"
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
        "questions": question_definitions(queue, is_whole, taxonomy),
        "metadata-properties": filter_definitions(),
    }
    for kind, definitions in parts.items():
        for part in definitions:
            api.call("POST", f"/datasets/{dataset_id}/{kind}", part)
    api.call("PUT", f"/datasets/{dataset_id}/publish")
    return Dataset(api, dataset_id, queue, is_whole, taxonomy.version, queue.answers_needed)


def _listed(api: Api, workspace_id: str) -> list[dict[str, Any]]:
    return [item for item in api.items("/me/datasets") if item["workspace_id"] == workspace_id]
