"""The steps that the judge and the policy's rules flagged, and what people then said of them."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from flywheel.records import Finding, LabelSource, Mark, Verdict
from flywheel.store.database import Connection
from flywheel.store.judgements import marks_from_column
from flywheel.store.selection import Selection

_JUDGED = """(
    SELECT step_id, conversation_id, arg_max(marks, judged_at) AS marks
    FROM judgements SEMI JOIN selected USING (step_id) GROUP BY ALL
)"""
_BROKEN = """(
    SELECT
        step_id, findings, unnest(list_distinct(regexp_extract_all(findings, '"check": "policy/([^"]+)"', 1))) AS rule
    FROM prelabels SEMI JOIN selected USING (step_id) WHERE contains(findings, '"check": "policy/')
)"""
_PEOPLES = "(FROM current_labels WHERE source = 'person')"
_ANSWERS = "count(*), count(*) FILTER (verdict = 'error'), count(*) FILTER (verdict = 'ok')"


@dataclass(frozen=True, slots=True)
class Flags:
    """Counts of stored steps."""

    steps: int = 0
    confirmed: int = 0
    overruled: int = 0

    @property
    def undecided(self) -> int:
        return self.steps - self.confirmed - self.overruled


@dataclass(frozen=True, slots=True)
class Coverage:
    conversations: int
    steps: int


@dataclass(frozen=True, slots=True)
class FlaggedStep:
    step_id: str
    time: datetime
    tools: list[str]
    verdict: Verdict | None  # a person's or a rule's
    source: LabelSource | None
    marks: tuple[Mark, ...] = ()  # the judge's
    findings: tuple[Finding, ...] = ()  # the rules'


def judge_coverage(connection: Connection, selection: Selection) -> Coverage:
    [counts] = selection.rows(connection, f"SELECT count(DISTINCT conversation_id), count(*) FROM {_JUDGED}")
    return Coverage(*counts)


def judge_flags(connection: Connection, selection: Selection) -> Flags:
    query = f"SELECT {_ANSWERS} FROM {_JUDGED} LEFT JOIN {_PEOPLES} USING (step_id) WHERE marks != '[]'"
    return Flags(*selection.rows(connection, query)[0])


def rule_flags(connection: Connection, selection: Selection) -> dict[str, Flags]:
    """By the id of each rule that some step broke."""
    query = f"SELECT rule, {_ANSWERS} FROM {_BROKEN} LEFT JOIN {_PEOPLES} USING (step_id) GROUP BY rule"
    return {rule: Flags(*counts) for rule, *counts in selection.rows(connection, query)}


def judge_steps(connection: Connection, selection: Selection, limit: int, offset: int) -> list[FlaggedStep]:
    """The newest first."""
    query = _newest(f"SELECT step_id, marks AS said FROM {_JUDGED} WHERE marks != '[]'")
    return [
        FlaggedStep(step_id, time.replace(tzinfo=UTC), tools, verdict, source, marks=marks_from_column(said))
        for step_id, time, tools, verdict, source, said in selection.rows(connection, query, limit=limit, offset=offset)
    ]


def rule_steps(
    connection: Connection, selection: Selection, rule: str | None, limit: int, offset: int
) -> list[FlaggedStep]:
    """The newest first, of one rule or of all."""
    query = _newest(f"SELECT DISTINCT step_id, findings AS said FROM {_BROKEN} WHERE rule = coalesce($rule, rule)")
    rows, steps = selection.rows(connection, query, rule=rule, limit=limit, offset=offset), []
    for step_id, time, tools, verdict, source, said in rows:
        findings = [Finding(**item) for item in json.loads(said) if item["check"].startswith("policy/")]
        own = tuple(finding for finding in findings if rule in (None, finding.check.removeprefix("policy/")))
        steps.append(FlaggedStep(step_id, time.replace(tzinfo=UTC), tools, verdict, source, findings=own))
    return steps


def _newest(flagged: str) -> str:
    return f"""
        SELECT step_id, time, tool_names, verdict, source, said
        FROM ({flagged}) JOIN selected USING (step_id)
        LEFT JOIN (FROM current_labels WHERE source != 'model') USING (step_id)
        ORDER BY time DESC, step_id LIMIT $limit OFFSET $offset"""
