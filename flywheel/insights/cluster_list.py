"""The clusters as `flywheel clusters` gives them. The figures are the dashboard's."""

import json
from dataclasses import dataclass

import numpy as np

from flywheel.insights import faults
from flywheel.insights.filters import Filters
from flywheel.insights.live import Insights
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import Trend
from flywheel.review.report import DAY
from flywheel.statistics.population import Integers
from flywheel.store.draws import time_at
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
    view = Insights(workspace).view(Filters(days=days))
    members = view.index.faults.clusters.split(view.fault_rows)
    return [_cluster(view, row, members[row.id]) for row in faults.clusters(view)]


def _cluster(view: View, row: faults.ClusterRow, members: Integers) -> Cluster:
    steps = view.index.faults.step[members]
    days, day_of = np.unique(view.index.time[steps] // DAY, return_inverse=True)
    daily = np.bincount(day_of, view.index.weight[steps] * view.index.faults.p_error[members]).tolist()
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
        daily={time_at(day * DAY).date().isoformat(): size for day, size in zip(days.tolist(), daily, strict=True)},
        examples=_examples(view, members),
    )


def _examples(view: View, members: Integers) -> list[Example]:
    """The surest steps, each from another conversation."""
    index = view.index
    steps = index.faults.step[members[np.argsort(-index.faults.p_error[members], kind="stable")]]
    steps = steps[np.sort(np.unique(index.conversation[steps], return_index=True)[1])[:_EXAMPLES]]
    examples = []
    ids = index.tables.steps["step_id"].take(steps).to_pylist()
    for step_id, note in zip(ids, index.notes(steps).to_pylist(), strict=True):
        findings = json.loads(note["findings"])
        own = [finding["evidence"] for finding in findings if finding["check"] == note["check_name"]]
        evidence = [*own, note["cause"], *(finding["evidence"] for finding in findings)]
        examples.append(Example(step_id, next(filter(None, evidence), None)))
    return examples
