"""Storing chat rows in batches. A row may come again or grow, but never replaces another that has its id."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from flywheel.files import Refuse
from flywheel.intake.counts import IngestCounts
from flywheel.intake.storing import default_tools, store_or_split, with_tools
from flywheel.privacy import storing as privacy
from flywheel.records import Step
from flywheel.store.database import given, insert_rows
from flywheel.workspace import Workspace

_BATCH_STEPS = 2000
_BATCH_BYTES = 16 * 2**20

_to_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


@dataclass(slots=True)
class _Row:
    place: str
    conversation_id: str
    steps: list[Step]
    facts: list[int]
    tools_file: int


class RowStore:
    def __init__(self, workspace: Workspace, counts: IngestCounts, refuse: Refuse) -> None:
        self._workspace, self._counts, self._refuse = workspace, counts, refuse
        self._hash_key = workspace.key.derive("chat rows")
        self._rows: list[_Row] = []
        self._steps = self._bytes = 0
        self._tools = default_tools(workspace)
        self._tools_file = self._hash(self._tools)

    def add(self, place: str, steps: list[Step]) -> None:
        if not steps:
            return
        conversation_id = self._workspace.key.pseudonym("conversation", steps[0].conversation_id)
        tools_file = self._tools_file if any(step.tools is None for step in steps) else 0
        self._rows.append(_Row(place, conversation_id, with_tools(steps, self._tools), self._facts(steps), tools_file))
        self._steps += len(steps)
        if self._steps >= _BATCH_STEPS or self._bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        rows, self._rows, self._steps, self._bytes = self._rows, [], 0, 0
        if rows:
            with self._workspace.exclusively("chat-rows"):
                if new := self._new_among(rows):
                    store_or_split(new, self._store, lambda row, problem: self._refuse(f"{row.place}: {problem}"))

    def _facts(self, steps: list[Step]) -> list[int]:
        first, seen = steps[0], 0
        parts: list[Any] = [first.model, first.tools, first.user_id, first.prompt_version, steps[-1].feedback]
        for step in steps:
            parts.append([step.messages[seen:], step.text, [(call.name, call.arguments) for call in step.calls]])
            parts += [call.result and (call.result.content, call.result.is_error) for call in step.calls]
            seen = len(step.messages)
        return [self._hash(part) for part in parts]

    def _hash(self, value: Any) -> int:
        if value is None:
            return 0
        text = _to_json(value).encode()
        self._bytes += len(text)
        return int.from_bytes(hashlib.blake2b(text, key=self._hash_key, digest_size=8).digest(), signed=True)

    def _new_among(self, rows: list[_Row]) -> list[_Row]:
        ids = [row.conversation_id for row in rows]
        with self._workspace.store.reading() as connection, given(connection, "wanted", conversation_id=ids):
            query = "SELECT conversation_id, facts, tools_file FROM chat_rows SEMI JOIN wanted USING (conversation_id)"
            known = {stored[0]: stored[1:] for stored in connection.execute(query).fetchall()}
        new: dict[str, _Row] = {}
        for row in rows:
            facts, tools_file = known.get(row.conversation_id, ([], 0))
            if _includes(row.facts, facts) and (row.facts != facts or row.tools_file not in (0, tools_file)):
                new[row.conversation_id] = row
                known[row.conversation_id] = row.facts, row.tools_file
            elif _includes(facts, row.facts):
                self._counts.rows_already_stored += 1
            else:
                self._refuse(
                    f"{row.place}: an earlier row has this id and other content, and it stays. Give this row an id "
                    "of its own, or remove the earlier one with `flywheel erase --conversation ID`."
                )
        return list(new.values())

    def _store(self, rows: list[_Row]) -> None:
        stored = privacy.scrub_and_store(self._workspace, [row.steps for row in rows])
        records = [
            {"conversation_id": row.conversation_id, "facts": row.facts, "tools_file": row.tools_file} for row in rows
        ]
        with self._workspace.store.writing() as connection:
            with given(connection, "wanted", conversation_id=[row.conversation_id for row in rows]):
                connection.execute("DELETE FROM chat_rows WHERE conversation_id IN (FROM wanted)")
            insert_rows(connection, "chat_rows", records)
        self._counts.steps += stored
        self._counts.conversations += len(rows)


def _includes(facts: list[int], others: list[int]) -> bool:
    return len(facts) >= len(others) and all(other in (0, fact) for fact, other in zip(facts, others, strict=False))
