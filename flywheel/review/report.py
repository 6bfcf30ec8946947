"""The report: the error rate with its verdict, what it rests on, and its breakdowns."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np

from flywheel.core.clock import now
from flywheel.review.detector_quality import detector_rows
from flywheel.review.traffic import Traffic
from flywheel.statistics.condensed import Cells, Condensed
from flywheel.statistics.conversations import share_with_faults
from flywheel.statistics.intervals import CONFIDENCE, class_rates, step_rate
from flywheel.statistics.population import Integers, Outcome
from flywheel.statistics.verdict import fewest_calls, judge, judge_window, without_newest
from flywheel.statistics.weights import Weights
from flywheel.store.draws import Snapshot, Window, time_at
from flywheel.store.summaries import NONE
from flywheel.store.traffic import current_extent
from flywheel.workspace import Workspace

FORMAT = 1
DENOMINATOR = "steps that made a call or should have"
DAY = 86_400_000_000  # in microseconds
_FEW_FAULTS, _FEW_REVIEWED = 3, 10

Report = dict[str, Any]
Row = dict[str, Any]


def build_report(workspace: Workspace, *, days: int | None = None, until: datetime | None = None) -> Report:
    """What `flywheel report --json` prints. docs/reference.md describes each field."""
    extent, days = current_extent(workspace.store), days or workspace.settings.rate.window_days
    traffic = Traffic(workspace, extent, Window.ending(until or extent.span.until, days, is_latest=not until))
    summary, covered = summarise(traffic)

    def by(dimension: str) -> list[Row]:
        rows = breakdown(traffic, dimension)
        return [row | {"name": None} if row["name"] == NONE else row for row in rows]

    days_with_steps = sorted(traffic.groups("day").items())
    return summary | {
        "conversation_rate": conversation_row(traffic, covered),
        "apart": _apart(traffic),
        "refused_over_limit": _refused_over_limit(workspace, traffic.window.since, until),
        "by_class": class_rows(traffic, covered),
        **{f"by_{dimension}": by(dimension) for dimension in ("tool", "model", "prompt_version", "agent")},
        "by_day": group_rows(
            traffic, [(time_at(day * DAY).date().isoformat(), cells) for day, cells in days_with_steps]
        ),
        "detectors": detector_rows(workspace, traffic.snapshot),
    }


def _refused_over_limit(workspace: Workspace, since: datetime, until: datetime | None) -> int:
    """Up to today, since what was refused may be newer than every stored step."""
    with workspace.open_spool() as spool, spool.transaction():
        return spool.over_limit_between(since.date(), (until or now()).date())


def summarise(traffic: Traffic) -> tuple[Report, Integers]:
    """The report without its breakdowns, and the elements of the traffic's snapshot that its rate covers."""
    snapshot, weights, target = traffic.snapshot, traffic.weights, traffic.workspace.settings.rate.target
    steps, window = np.flatnonzero(snapshot.in_window), snapshot.window
    headline = judge_window(snapshot.population, weights, steps, target)
    return {
        "format": FORMAT,
        "error_rate": asdict(headline.rate) | {"verdict": headline.verdict},
        "left_out": _left_out(snapshot, weights, steps, headline.steps),
        "target": target,
        "confidence": CONFIDENCE,
        "denominator": DENOMINATOR,
        "window": {
            "days": (window.until - window.since).days + 1,
            "since": window.since.isoformat() if len(steps) else None,
            "until": window.until.isoformat() if len(steps) else None,
            "steps_outside": snapshot.steps_outside,
            "wrong_clocks": snapshot.wrong_clocks,
            "fewest_calls": fewest_calls(target),
        },
        "counts": _counts(snapshot, weights, steps),
        "audited_rate": _audited_rate(snapshot, weights, headline.steps, target),
    }, headline.steps


def _left_out(snapshot: Snapshot, weights: Weights, steps: Integers, covered: Integers) -> dict[str, Any] | None:
    if len(covered) == len(steps):
        return None
    population, newest = snapshot.population, np.setdiff1d(steps, covered, assume_unique=True)
    return {
        "stored_after": time_at(population.stored_at[covered].max()).isoformat(),
        "steps": int(population.copies(newest).sum()),
        "share": float(population.mass(newest).sum() / population.mass(steps).sum()),
        "faults": int((population.outcome[newest] == Outcome.FAULT).sum()),
        "high_with_them": step_rate(population, weights, steps).high,
    }


def _audited_rate(snapshot: Snapshot, weights: Weights, steps: Integers, target: float) -> dict[str, Any] | None:
    """For a team whose review has fallen behind: the rate of the steps that it did reach."""
    population, is_reached = snapshot.population, weights.audited[steps] > 0
    if not is_reached.any() or (population.outcome[steps[~is_reached]] != Outcome.NONE).all():
        return None
    reached = steps[is_reached]
    rate = step_rate(population, weights, reached)
    verdict = judge(population, weights, reached, rate, target)
    return asdict(rate) | {"verdict": verdict, "steps": int(population.copies(reached).sum())}


def _counts(snapshot: Snapshot, weights: Weights, steps: Integers) -> dict[str, int]:
    population = snapshot.population
    outcome, by_rule = population.outcome[steps], population.by_rule[steps]
    picked, unlabelled = snapshot.column("draw_id")[steps] > 0, outcome == Outcome.NONE
    reviewed = snapshot.column("is_reviewed")[steps]
    masks = {
        "steps_with_calls": population.made_call[steps],
        "reviewed": reviewed,
        "reviewed_outside_draws": reviewed & ~picked,
        "faults": outcome == Outcome.FAULT,
        "faults_by_rule": (outcome == Outcome.FAULT) & by_rule,
        "cannot_tell": outcome == Outcome.CANNOT_TELL,
        "drawn": picked,
        "unanswered": picked & unlabelled,
        "not_reached": unlabelled & (weights.audited[steps] == 0),
    }
    copies = population.copies(steps)
    totals = {"steps": int(copies.sum()), "traffic_steps": round(population.mass(steps).sum())}
    return totals | {name: int(copies @ mask) for name, mask in masks.items()}


def conversation_row(traffic: Traffic, covered: Integers) -> Row:
    """Among the conversations that the hash kept whole."""
    population = traffic.snapshot.population
    assert isinstance(population, Condensed)
    cells = population.cells_of(covered)
    cells = cells.only(cells.conversation_weight > 0)
    rate = share_with_faults(population, traffic.weights, cells)
    return asdict(rate) | {"conversations": int(cells.conversations()[1].sum())}


def _apart(traffic: Traffic) -> dict[str, Any]:
    snapshot, totals = traffic.snapshot, traffic.totals
    return {
        "tool_errors": totals.tool_errors,
        "tool_error_rate": totals.tool_error_rate,
        "outages": int(snapshot.column("is_excused")[snapshot.in_window].sum()),
        "incomplete_steps": totals.incomplete,
    }


def class_rows(traffic: Traffic, steps: Integers) -> list[Row]:
    snapshot, weights, taxonomy = traffic.snapshot, traffic.weights, traffic.taxonomy
    faults = steps[snapshot.population.outcome[steps] == Outcome.FAULT]
    members: dict[str | None, set[int]] = {}

    @cache
    def blamed(classes: tuple[str, ...]) -> list[str | None]:
        return [taxonomy.current_name(name) for name in classes if taxonomy.blames_model(name)] or [None]

    for step, classes in zip(faults.tolist(), snapshot.table["classes"].take(faults).to_pylist(), strict=True):
        for name in blamed(tuple(classes)):
            members.setdefault(name, set()).add(step)
    rates = class_rates(snapshot.population, weights, steps, [np.array(sorted(found)) for found in members.values()])
    rows = zip(members.items(), rates, strict=True)
    return worst_first([{"name": name, **asdict(rate), "faults": len(found)} for (name, found), rate in rows])


def breakdown(traffic: Traffic, dimension: str, most: int | None = None) -> list[Row]:
    """A row for each of the busiest names, worst first. A step counts once under each tool that it called."""
    busiest = sorted(traffic.groups(dimension).items(), key=lambda group: (-group[1].size, group[0]))[:most]
    return worst_first(group_rows(traffic, busiest))


def group_rows(traffic: Traffic, groups: Iterable[tuple[str, Cells]], heaviest: float | None = None) -> list[Row]:
    """`heaviest` is the greatest weight in the window of which the groups are parts, if that is not the traffic's."""
    heaviest = heaviest or traffic.totals.heaviest
    return [_group_row(traffic.snapshot_of(cells), traffic.weights, name, heaviest) for name, cells in groups]


def _group_row(snapshot: Snapshot, weights: Weights, name: str, heaviest: float) -> Row:
    population, steps = snapshot.population, np.flatnonzero(snapshot.in_window)
    rate = step_rate(population, weights, without_newest(population, weights, steps), dropped_weight=heaviest)
    return {
        "name": name,
        **asdict(rate),
        "faults": int((population.outcome[steps] == Outcome.FAULT).sum()),
        "reviewed": int(snapshot.column("is_reviewed")[steps].sum()),
        "steps": int(population.copies(steps).sum()),
    }


def is_anecdote(row: dict[str, Any]) -> bool:
    """Whether a group's rate rests on so few steps that it says little of the next ones, such as 100% from one."""
    return bool(row["faults"] < _FEW_FAULTS and row.get("reviewed", _FEW_REVIEWED) < _FEW_REVIEWED)


def worst_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """By the lower bound, and anecdotes last, so that one fault in a rare group does not outrank a proven problem."""

    def rank(row: dict[str, Any]) -> tuple[float, int, str]:
        return 1 if is_anecdote(row) else -(row["low"] or 0), -row.get("steps", 0), row["name"] or ""

    return sorted(rows, key=rank)
