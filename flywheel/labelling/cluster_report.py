"""The clusters as people read them: name, size, examples, trend and lever."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal

from flywheel.labelling.rules import CHECKS
from flywheel.labelling.taxonomy import Taxonomy, load_taxonomy
from flywheel.store.database import dict_rows, scalar
from flywheel.workspace import Workspace

_WEEK = timedelta(days=7)

Trend = Literal["rising", "falling", "steady"]

# A member that a person found sound no longer counts.
_CLUSTERS = """
WITH members AS (
    SELECT p.cluster_id, p.step_id, p.error_class, p.findings, e.subject, s.time, 1 / s.probability AS weight,
           CASE l.verdict WHEN 'error' THEN 1 ELSE p.p_error END AS p_error, l.verdict IS NOT NULL AS is_reviewed
    FROM prelabels p JOIN steps s USING (step_id) JOIN examinations e USING (step_id)
    LEFT JOIN (FROM current_labels WHERE source = 'person' AND verdict != 'cannot_tell') l USING (step_id)
    WHERE p.cluster_id IS NOT NULL AND l.verdict IS DISTINCT FROM 'ok'
)
SELECT cluster_id, check_name, mode(members.error_class) AS error_class, count(*) AS steps,
       sum(weight) AS weighted_size, sum(weight * p_error) AS expected_faults, count_if(is_reviewed) AS confirmed,
       min(time) AS first_seen, list(time ORDER BY step_id) AS times, list(weight ORDER BY step_id) AS weights,
       list(members.subject ORDER BY step_id) AS subjects,
       arg_max([step_id, findings], (p_error, step_id), 3) AS examples
FROM members JOIN clusters USING (cluster_id)
GROUP BY ALL ORDER BY expected_faults DESC, weighted_size DESC, cluster_id
"""


@dataclass(frozen=True, slots=True)
class Example:
    step_id: str
    evidence: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster:
    id: str
    name: str
    error_class: str
    fault: str
    lever: str | None
    steps: int
    weighted_size: float  # steps of the real traffic, before sampling
    expected_faults: float  # the weighted size, with each step counted by its p_error
    confirmed: int  # by people
    is_new: bool
    trend: Trend | None  # the newest week against the one before; None without both
    daily: dict[str, float]  # weighted size by UTC day
    examples: list[Example]


@dataclass(frozen=True, slots=True)
class _Traffic:
    oldest: datetime
    newest: datetime
    this_week: float
    last_week: float


def list_clusters(workspace: Workspace) -> list[Cluster]:
    """The clusters, those with the most expected faults first."""
    taxonomy = load_taxonomy(workspace)
    with workspace.store.reading() as connection:
        rows = dict_rows(connection, _CLUSTERS)
        if not rows:
            return []
        oldest, newest = (scalar(connection, f"SELECT {end}(time) FROM steps") for end in ("min", "max"))
        volume = "SELECT coalesce(sum(1 / probability), 0) FROM steps WHERE time > ? AND time <= ?"
        weeks = [scalar(connection, volume, [end - _WEEK, end]) for end in (newest, newest - _WEEK)]
    return [_cluster(row, _Traffic(oldest, newest, *weeks), taxonomy) for row in rows]


def _cluster(row: dict[str, Any], traffic: _Traffic, taxonomy: Taxonomy) -> Cluster:
    entry = taxonomy.classes.get(taxonomy.current_name(row["error_class"]))
    members = list(zip(row["times"], row["weights"], strict=True))
    daily: dict[date, float] = {}
    for time, weight in sorted(members):
        daily[time.date()] = daily.get(time.date(), 0) + weight
    return Cluster(
        id=row["cluster_id"],
        name=_name(row["check_name"], row["subjects"]),
        error_class=row["error_class"],
        fault=entry.fault if entry else "model",
        lever=entry.lever if entry else None,
        steps=row["steps"],
        weighted_size=row["weighted_size"],
        expected_faults=row["expected_faults"],
        confirmed=row["confirmed"],
        is_new=row["first_seen"] > max(traffic.newest - _WEEK, traffic.oldest + timedelta(days=1)),
        trend=_trend(members, traffic),
        daily={day.isoformat(): weight for day, weight in daily.items()},
        examples=[
            Example(step_id, next((finding["evidence"] for finding in json.loads(findings)), None))
            for step_id, findings in row["examples"]
        ],
    )


def _name(check: str, subjects: list[str]) -> str:
    title = CHECKS[check].title if check in CHECKS else f"Flagged by {check}"
    places = [subject.strip().replace(" ", ".", 1) for subject, _ in Counter(subjects).most_common() if subject]
    others = f" and {len(places) - 2} more" if len(places) > 2 else ""
    return f"{title}: {', '.join(places[:2])}{others}" if places else title


def _trend(members: list[tuple[datetime, float]], traffic: _Traffic) -> Trend | None:
    """Whether the cluster's share of the traffic moved by more than two standard errors."""
    if not traffic.last_week:
        return None
    recent = [(time, weight) for time, weight in members if time > traffic.newest - 2 * _WEEK]
    share = traffic.this_week / (traffic.this_week + traffic.last_week)
    excess = sum(weight * ((time > traffic.newest - _WEEK) - share) for time, weight in recent)
    if abs(excess) <= 2 * math.sqrt(share * (1 - share) * sum(weight**2 for _, weight in recent)):
        return "steady"
    return "rising" if excess > 0 else "falling"
