"""The clusters as people read them: name, size, examples, trend and lever."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.detectors.checks import CHECKS
from flywheel.store import prelabels
from flywheel.workspace import Workspace

WEEK = timedelta(days=7)

Trend = Literal["rising", "falling", "steady"]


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
    taxonomy = load_taxonomy(workspace.home)
    with workspace.store.reading() as connection:
        rows = prelabels.read_clusters(connection)
        if not rows:
            return []
        oldest, newest = prelabels.time_span(connection)
        weeks = [prelabels.traffic_between(connection, end - WEEK, end) for end in (newest, newest - WEEK)]
    return [_cluster(row, _Traffic(oldest, newest, *weeks), taxonomy) for row in rows]


def _cluster(row: dict[str, Any], traffic: _Traffic, taxonomy: Taxonomy) -> Cluster:
    error_class = cluster_class(*(Counter(map(taxonomy.current_name, row[name])) for name in ("labelled", "guessed")))
    entry = taxonomy.classes.get(error_class)
    members = list(zip(row["times"], row["weights"], strict=True))
    daily: dict[str, float] = defaultdict(float)
    for time, weight in sorted(members):
        daily[time.date().isoformat()] += weight
    return Cluster(
        id=row["cluster_id"],
        name=cluster_name(row["check_name"], Counter(row["subjects"])),
        error_class=error_class,
        fault=entry.fault if entry else "model",
        lever=entry.lever if entry else None,
        steps=row["steps"],
        weighted_size=row["weighted_size"],
        expected_faults=row["expected_faults"],
        confirmed=row["confirmed"],
        is_new=is_new(row["first_seen"], traffic.oldest, traffic.newest),
        trend=_trend(members, traffic),
        daily=dict(daily),
        examples=[
            Example(step_id, next((finding["evidence"] for finding in json.loads(findings)), None))
            for step_id, findings in row["examples"]
        ],
    )


def is_new(first_seen: datetime, oldest: datetime, newest: datetime) -> bool:
    """`oldest` and `newest` are the times of all stored steps. What was there on their first day is not new."""
    return first_seen > max(newest - WEEK, oldest + timedelta(days=1))


def cluster_class(labelled: Counter[str], guessed: Counter[str]) -> str:
    """The class that people gave most of its steps, since that decides the lever. The labeller's breaks a tie."""
    return max(labelled | guessed, key=lambda name: (labelled[name], guessed[name], name))


def cluster_name(check: str, subjects: Counter[str]) -> str:
    title = CHECKS[check].title if check in CHECKS else f"Flagged by {check}"
    ordered = sorted(filter(None, subjects), key=lambda subject: (-subjects[subject], subject))
    places = [subject.strip().replace(" ", ".", 1) for subject in ordered]
    others = f" and {len(places) - 2} more" if len(places) > 2 else ""
    return f"{title}: {', '.join(places[:2])}{others}" if places else title


def _trend(members: list[tuple[datetime, float]], traffic: _Traffic) -> Trend | None:
    recent = [(time, weight) for time, weight in members if time > traffic.newest - 2 * WEEK]
    this_week = sum(weight for time, weight in recent if time > traffic.newest - WEEK)
    total, squares = sum(weight for _, weight in recent), sum(weight**2 for _, weight in recent)
    return trend_of(this_week, total, squares, traffic.this_week, traffic.last_week)


def trend_of(
    this_week: float, both_weeks: float, squares: float, traffic: float, traffic_before: float
) -> Trend | None:
    """Whether a share of the traffic moved by more than two standard errors. The first three sum its steps' weights."""
    if not traffic or not traffic_before:
        return None
    share = traffic / (traffic + traffic_before)
    excess = this_week - share * both_weeks
    if abs(excess) <= 2 * math.sqrt(share * (1 - share) * squares):
        return "steady"
    return "rising" if excess > 0 else "falling"
