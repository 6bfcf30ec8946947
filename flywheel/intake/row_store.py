"""Storing chat rows in batches. A row may come again or grow, but never replaces another that has its id."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from flywheel.core.files import Refuse
from flywheel.core.messages import recorded_json
from flywheel.intake import scrubbing
from flywheel.intake.consent import KnownRefusals, conversation_subject
from flywheel.intake.counts import IngestCounts
from flywheel.intake.first_readings import as_first_read, has_unhashed_news
from flywheel.intake.refusals import collect_refusals
from flywheel.intake.row_consent import Objection
from flywheel.intake.storing import default_tools, store_or_split, with_tools
from flywheel.records import Step
from flywheel.store.refusals import Refusals, Standing, raise_to, read_refusals
from flywheel.store.row_versions import RowVersion, read_row_versions, write_row_versions
from flywheel.store.spool import Spool
from flywheel.workspace import Workspace

_BATCH_STEPS = 2000
_BATCH_BYTES = 16 * 2**20

_to_json = json.JSONEncoder(sort_keys=True, check_circular=False, default=recorded_json).encode


_TOOLS, _USER, _FIRST_STEP = 1, 2, 5  # places among a version's facts


def _agree(facts: list[int], others: list[int]) -> bool:
    """As far as both go."""
    return all(not own or other in (0, own) for own, other in zip(facts, others, strict=False))


def _includes(version: RowVersion, other: RowVersion) -> bool:
    if len(version.facts) < len(other.facts):
        return False
    if not all(theirs in (0, own) for own, theirs in zip(version.facts, other.facts, strict=False)):
        return False
    return version.facts != other.facts or other.details in (0, version.details)


@dataclass(slots=True)
class _Row:
    place: str
    conversation_id: str
    steps: list[Step]
    version: RowVersion
    consents: bool


class RowStore:
    def __init__(self, workspace: Workspace, spool: Spool, counts: IngestCounts, refuse: Refuse) -> None:
        self._spool = spool
        self._workspace, self._counts, self._refuse = workspace, counts, refuse
        self._hash_key = workspace.key.derive("chat rows")
        self._rows: list[_Row] = []
        self._objections: list[tuple[str, Objection]] = []
        self._steps = self._bytes = 0
        self._tools = default_tools(workspace)
        self._tools_file = self._hash(self._tools)

    def add(self, place: str, steps: list[Step], consents: bool) -> None:
        if not consents and self._workspace.settings.intake.consent == "opt-in":
            self._counts.rows_without_consent += 1
            return
        if not steps:
            self._counts.rows_without_steps += 1
            return
        conversation_id = self._workspace.key.pseudonym("conversation", steps[0].conversation_id)
        filled = with_tools(steps, self._tools)
        self._rows.append(_Row(place, conversation_id, filled, self._version(steps), consents))
        self._steps += len(steps)
        if self._steps >= _BATCH_STEPS or self._bytes >= _BATCH_BYTES:
            self.flush()

    def add_objection(self, place: str, objection: Objection) -> None:
        self._objections.append((place, objection))
        self._counts.rows_without_consent += 1
        self._steps += len(objection.steps or ()) + 1
        if self._steps >= _BATCH_STEPS:
            self.flush()

    def flush(self) -> None:
        if self._objections:
            self._keep_objections()
        rows, self._rows, self._objections, self._steps, self._bytes = self._rows, [], [], 0, 0
        if rows:
            collect_refusals(self._workspace, self._spool)
            with self._workspace.exclusively("chat-rows"):
                if new := self._new_among(rows):
                    store_or_split(new, self._store, lambda row, problem: self._refuse(f"{row.place}: {problem}"))

    def _keep_objections(self) -> None:
        """Files that number their rows reuse ids, so a refusal must not reach another conversation that has its id."""
        objections = [
            (place, objection, conversation_subject(self._workspace.key, name, objection.user))
            for place, objection in self._objections
            for name in objection.conversation_ids
        ]
        known = {row.conversation_id: row.version for row in reversed(self._rows)}
        with self._workspace.store.reading() as connection:
            known |= read_row_versions(connection, {subject.pseudonym for _, _, subject in objections})
        refusals: Refusals = {}
        for place, objection, subject in objections:
            if subject.pseudonym in known and not self._is_about(objection, known[subject.pseudonym]):
                self._refuse(
                    f"{place}: this row withholds consent, but another row has this id and another user or other "
                    "messages, and it stays. To withdraw that one, send only its id and consent."
                )
            else:
                raise_to(refusals, subject, objection.standing)
        not_understood = sum(objection.standing is Standing.DOUBTFUL for _, objection in self._objections)
        self._counts.consent_not_understood += not_understood
        with self._spool.transaction():
            self._spool.add_refusals(refusals)
            self._spool.count({"consent_not_understood": not_understood})

    def _is_about(self, objection: Objection, stored: RowVersion) -> bool:
        user = self._hash(objection.user)
        if objection.steps is None:
            return bool(user) and user == stored.facts[_USER]
        readings = self._readings(objection.steps, stored) if objection.steps else [RowVersion([], 0, 0)]
        known = [stored.facts[_USER], *stored.facts[_FIRST_STEP:]]
        return any(_agree([user, *reading.facts[_FIRST_STEP:]], known) for reading in readings)

    def _readings(self, steps: list[Step], stored: RowVersion) -> list[RowVersion]:
        """The versions that these steps' row may be stored as. What 0.1.0 made of its tools cannot be told."""
        if not stored.is_first_reading:
            return [self._version(steps)]
        versions = [self._version(reading) for reading in (steps, as_first_read(steps)) if reading]
        for version in versions:
            version.facts[_TOOLS] = version.facts[_TOOLS] and stored.facts[_TOOLS]
        return versions

    def _mends(self, row: _Row, stored: RowVersion) -> bool:
        """Whether it is a row that 0.1.0 stored, and that reads otherwise now."""
        if not stored.is_first_reading or (_includes(stored, row.version) and not has_unhashed_news(row.steps)):
            return False
        return any(_includes(reading, stored) for reading in self._readings(row.steps, stored))

    def _version(self, steps: list[Step]) -> RowVersion:
        first, seen = steps[0], 0
        parts: list[Any] = [first.model, first.tools, first.user_id, first.prompt_version, steps[-1].feedback]
        for step in steps:
            parts.append([step.messages[seen:], step.text, [(call.name, call.arguments) for call in step.calls]])
            parts += [call.result and (call.result.content, call.result.is_error) for call in step.calls]
            seen = len(step.messages)
        details = [first.started_at and first.started_at.isoformat(), first.service, first.metadata]
        return RowVersion(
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
            known, refusals = read_row_versions(connection, ids), read_refusals(connection, ids)
        refused = KnownRefusals(refusals, {}).of_conversation
        new: dict[str, _Row] = {}
        for row in rows:
            user = row.steps[0].user_id and self._workspace.key.pseudonym("user", row.steps[0].user_id)
            if any(
                not row.consents or (standing > Standing.DOUBTFUL and not subject.is_anothers(user))
                for subject, standing in refused[row.conversation_id].items()
            ):
                self._counts.rows_without_consent += 1
                continue
            earlier = known.get(row.conversation_id, RowVersion([], 0, 0))
            has_other_tools = row.version.tools_file not in (0, earlier.tools_file)
            adds_to_it = _includes(row.version, earlier)
            if self._mends(row, earlier):
                new[row.conversation_id], known[row.conversation_id] = row, row.version
            elif _includes(earlier, row.version) and not (adds_to_it and has_other_tools):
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
        stored = scrubbing.scrub_and_store(self._workspace, [row.steps for row in rows])
        with self._workspace.store.writing() as connection:
            write_row_versions(connection, {row.conversation_id: row.version for row in rows})
        self._counts.steps += stored
        self._counts.conversations += len(rows)
