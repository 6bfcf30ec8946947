"""Storing chat rows in batches. A row may come again or grow, but never replaces another that has its id."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from flywheel.core.files import Refuse
from flywheel.core.messages import recorded_json
from flywheel.intake import scrubbing as privacy
from flywheel.intake.consent import conversation_subject
from flywheel.intake.counts import IngestCounts
from flywheel.intake.refusals import collect_refusals
from flywheel.intake.row_consent import RowAnswer
from flywheel.intake.storing import default_tools, store_or_split, with_tools
from flywheel.records import Step
from flywheel.store.database import given, insert_rows
from flywheel.store.refusals import Refusals, Standing, Subject, raise_to, read_refusals
from flywheel.store.spool import Spool
from flywheel.workspace import Workspace

_BATCH_STEPS = 2000
_BATCH_BYTES = 16 * 2**20

_to_json = json.JSONEncoder(sort_keys=True, check_circular=False, default=recorded_json).encode


class _Version(NamedTuple):
    """Keyed hashes of a row, as the table chat_rows describes them."""

    facts: list[int]
    details: int
    tools_file: int

    def includes(self, other: "_Version") -> bool:
        if len(self.facts) < len(other.facts):
            return False
        if not all(theirs in (0, own) for own, theirs in zip(self.facts, other.facts, strict=False)):
            return False
        return self.facts != other.facts or other.details in (0, self.details)


@dataclass(slots=True)
class _Row:
    place: str
    conversation_id: str
    steps: list[Step]
    version: _Version
    consents: bool


class RowStore:
    def __init__(self, workspace: Workspace, spool: Spool, counts: IngestCounts, refuse: Refuse) -> None:
        self._spool = spool
        self._workspace, self._counts, self._refuse = workspace, counts, refuse
        self._hash_key = workspace.key.derive("chat rows")
        self._rows: list[_Row] = []
        self._refusals: Refusals = {}
        self._steps = self._bytes = self._not_understood = 0
        self._tools = default_tools(workspace)
        self._tools_file = self._hash(self._tools)

    def add(self, place: str, steps: list[Step], answer: RowAnswer) -> None:
        if answer.objection:
            for name in answer.conversation_ids:
                raise_to(self._refusals, conversation_subject(self._workspace.key, name), answer.objection)
            self._counts.consent_not_understood += answer.objection is Standing.DOUBTFUL
            self._not_understood += answer.objection is Standing.DOUBTFUL
        if answer.objection or (not answer.consent and self._workspace.settings.intake.consent == "opt-in"):
            self._counts.rows_without_consent += 1
            return
        if not steps:
            self._counts.rows_without_steps += 1
            return
        conversation_id = self._workspace.key.pseudonym("conversation", steps[0].conversation_id)
        filled = with_tools(steps, self._tools)
        self._rows.append(_Row(place, conversation_id, filled, self._version(steps), bool(answer.consent)))
        self._steps += len(steps)
        if self._steps >= _BATCH_STEPS or self._bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        rows, self._rows, self._steps, self._bytes = self._rows, [], 0, 0
        with self._spool.transaction():
            self._spool.add_refusals(self._refusals)
            self._spool.count({"consent_not_understood": self._not_understood})
        self._refusals, self._not_understood = {}, 0
        if rows:
            collect_refusals(self._workspace, self._spool)
            with self._workspace.exclusively("chat-rows"):
                if new := self._new_among(rows):
                    store_or_split(new, self._store, lambda row, problem: self._refuse(f"{row.place}: {problem}"))

    def _version(self, steps: list[Step]) -> _Version:
        first, seen = steps[0], 0
        parts: list[Any] = [first.model, first.tools, first.user_id, first.prompt_version, steps[-1].feedback]
        for step in steps:
            parts.append([step.messages[seen:], step.text, [(call.name, call.arguments) for call in step.calls]])
            parts += [call.result and (call.result.content, call.result.is_error) for call in step.calls]
            seen = len(step.messages)
        details = [first.started_at and first.started_at.isoformat(), first.service, first.metadata]
        return _Version(
            [self._hash(part) for part in parts],
            self._hash(details) if any(details) else 0,
            self._tools_file if first.tools is None else 0,
        )

    def _hash(self, value: Any) -> int:
        if value is None:
            return 0
        text = _to_json(value).encode()
        self._bytes += len(text)
        return int.from_bytes(hashlib.blake2b(text, key=self._hash_key, digest_size=8).digest(), signed=True)

    def _new_among(self, rows: list[_Row]) -> list[_Row]:
        ids = [row.conversation_id for row in rows]
        with self._workspace.store.reading() as connection:
            with given(connection, "wanted", conversation_id=ids):
                query = "SELECT * FROM chat_rows SEMI JOIN wanted USING (conversation_id)"
                known = {stored[0]: _Version(*stored[1:]) for stored in connection.execute(query).fetchall()}
            refused = read_refusals(connection, ids)
        new: dict[str, _Row] = {}
        for row in rows:
            standing = refused.get(Subject("conversation", row.conversation_id))
            if standing and not (row.consents and standing is Standing.DOUBTFUL):
                self._counts.rows_without_consent += 1
                continue
            earlier = known.get(row.conversation_id, _Version([], 0, 0))
            has_other_tools = row.version.tools_file not in (0, earlier.tools_file)
            adds_to_it = row.version.includes(earlier)
            if earlier.includes(row.version) and not (adds_to_it and has_other_tools):
                self._counts.rows_already_stored += 1
            elif adds_to_it:
                new[row.conversation_id], known[row.conversation_id] = row, row.version
            else:
                self._refuse(
                    f"{row.place}: an earlier row has this id and other content, and it stays. Give this row an id "
                    "of its own."
                )
        return list(new.values())

    def _store(self, rows: list[_Row]) -> None:
        stored = privacy.scrub_and_store(self._workspace, [row.steps for row in rows])
        records = [{"conversation_id": row.conversation_id, **row.version._asdict()} for row in rows]
        with self._workspace.store.writing() as connection:
            with given(connection, "wanted", conversation_id=[row.conversation_id for row in rows]):
                connection.execute("DELETE FROM chat_rows WHERE conversation_id IN (FROM wanted)")
            insert_rows(connection, "chat_rows", records)
        self._counts.steps += stored
        self._counts.conversations += len(rows)
