"""The clusters as `flywheel clusters` gives them. The figures are the dashboard's."""

import json
from collections import defaultdict
from dataclasses import dataclass

from flywheel.insights import faults
from flywheel.insights.filters import Filters
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import Trend
from flywheel.review.report import DAY
from flywheel.store.draws import time_at
from flywheel.store.faults import Row, read_examples
from flywheel.workspace import Workspace

_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Example:
    step_id: str
    evidence: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    """docs/labelling.md explains the fields."""

    id: str
    name: str
    error_class: str
    fault: str
    severity: str | None
    policy_sentence: str | None
    tools: list[str]
    lever: str | None
    priority: float
    conversations: int
    estimated_conversations: float
    steps: int
    confirmed: int
    by_rule: int
    guessed: int
    estimated_faults: float
    is_new: bool
    trend: Trend | None
    daily: dict[str, float]
    examples: list[Example]


def list_clusters(workspace: Workspace, days: int | None = None) -> list[Cluster]:
    """The most pressing first."""
    view = View(workspace, Filters(days=days))
    examples = defaultdict(list)
    with view.reading() as connection:
        for found in read_examples(connection, view.faults, _EXAMPLES):
            examples[found["cluster_id"]].append(_example(found))
    return [_cluster(row, examples[row.id]) for row in faults.clusters(view)]


def _cluster(row: faults.ClusterRow, examples: list[Example]) -> Cluster:
    return Cluster(
        id=row.id,
        name=row.about.name,
        error_class=row.error_class,
        fault=row.entry.fault if row.entry else "model",
        severity=row.entry.severity if row.entry else None,
        policy_sentence=row.about.policy_sentence,
        tools=row.about.tools,
        lever=row.about.lever,
        priority=row.priority,
        conversations=row.conversations,
        estimated_conversations=row.estimated_conversations,
        steps=row.tally.steps,
        confirmed=row.tally.by_people,
        by_rule=row.tally.by_rule,
        guessed=row.tally.suspected,
        estimated_faults=row.tally.expected_faults,
        is_new=row.is_new,
        trend=row.trend,
        daily={time_at(day * DAY).date().isoformat(): size for day, size in row.daily.items()},
        examples=examples,
    )


def _example(found: Row) -> Example:
    findings = json.loads(found["findings"])
    own = [finding["evidence"] for finding in findings if finding["check"] == found["check_name"]]
    evidence = [*own, found["cause"], *(finding["evidence"] for finding in findings)]
    return Example(found["step_id"], next(filter(None, evidence), None))
