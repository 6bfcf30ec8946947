"""The report: the error rate with its verdict, what it rests on, and its breakdowns."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow.compute

from flywheel.core.clock import now
from flywheel.core.taxonomy import Taxonomy, load_taxonomy
from flywheel.review.detector_quality import detector_rows
from flywheel.review.snapshot import take_snapshot
from flywheel.statistics.conversations import conversation_rate
from flywheel.statistics.intervals import CONFIDENCE, class_rates, step_rate
from flywheel.statistics.population import Floats, Integers, Outcome, Population
from flywheel.statistics.verdict import fewest_calls, judge, judge_window, without_newest
from flywheel.statistics.weights import Weights, weigh
from flywheel.store.draws import Snapshot, codes_of, time_at
from flywheel.workspace import Workspace

FORMAT = 1
DENOMINATOR = "steps that made a call or should have"
DAY = 86_400_000_000  # in microseconds
_FEW_FAULTS, _FEW_REVIEWED = 3, 10

Report = dict[str, Any]


def build_report(workspace: Workspace, *, days: int | None = None, until: datetime | None = None) -> Report:
    """What `flywheel report --json` prints. docs/reference.md describes each field."""
    snapshot = take_snapshot(workspace, days, until)
    steps, weights = np.flatnonzero(snapshot.in_window), weigh(snapshot.population, snapshot.draws)
    summary, covered = summarise(snapshot, weights, workspace.settings.rate.target)
    return summary | {
        "conversation_rate": _conversations(snapshot, weights, covered),
        "apart": _apart(snapshot, steps),
        "refused_over_limit": _refused_over_limit(workspace, snapshot.window.since, until),
        "by_class": class_rows(snapshot, weights, covered, load_taxonomy(workspace.home)),
        "by_tool": worst_first(_rows(snapshot, weights, _tool_groups(snapshot))),
        "by_model": worst_first(_rows(snapshot, weights, _column_groups(snapshot, "model", steps))),
        "by_prompt_version": worst_first(_rows(snapshot, weights, _column_groups(snapshot, "prompt_version", steps))),
        "by_agent": worst_first(_rows(snapshot, weights, _column_groups(snapshot, "agent", steps))),
        "by_day": _rows(snapshot, weights, _day_groups(snapshot, steps)),
        "detectors": detector_rows(workspace, snapshot),
    }


def _refused_over_limit(workspace: Workspace, since: datetime, until: datetime | None) -> int:
    """Up to today, since what was refused may be newer than every stored step."""
    with workspace.open_spool() as spool, spool.transaction():
        return spool.over_limit_between(since.date(), (until or now()).date())


def summarise(snapshot: Snapshot, weights: Weights, target: float) -> tuple[Report, Integers]:
    """The report without its breakdowns, and the steps that its rate covers."""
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


def _conversations(snapshot: Snapshot, weights: Weights, steps: Integers) -> dict[str, Any]:
    weight = snapshot.column("conversation_weight")
    conversation = snapshot.population.conversation
    # One step that only a keep rule saved shows that the hash did not keep its conversation.
    is_whole = np.bincount(conversation, weight == 0)[conversation[steps]] == 0
    return conversation_row(snapshot.population, weights, steps, conversation[steps], weight[steps] * is_whole)


def conversation_row(
    population: Population, weights: Weights, steps: Integers, conversation: Integers, weight: Floats
) -> dict[str, Any]:
    """`conversation` and its `weight` are of each of `steps`. The weight is 0 unless the hash kept it whole."""
    whole = weight > 0
    rate = conversation_rate(population, weights, steps[whole], weight[whole], conversation[whole])
    return asdict(rate) | {"conversations": int(np.count_nonzero(np.bincount(conversation[whole])))}


def _apart(snapshot: Snapshot, steps: Integers) -> dict[str, Any]:
    weight = snapshot.population.weight[steps]
    calls, failed = weight @ snapshot.population.made_call[steps], snapshot.column("has_tool_error")[steps]
    return {
        "tool_errors": int(failed.sum()),
        "tool_error_rate": float(weight @ failed / calls) if calls else None,
        "outages": int(snapshot.column("is_excused")[steps].sum()),
        "incomplete_steps": snapshot.incomplete_steps,
    }


def class_rows(snapshot: Snapshot, weights: Weights, steps: Integers, taxonomy: Taxonomy) -> list[dict[str, Any]]:
    faults = steps[snapshot.population.outcome[steps] == Outcome.FAULT]
    members: dict[str | None, set[int]] = {}
    for step, classes in zip(faults, snapshot.table["classes"].take(faults).to_pylist(), strict=True):
        names: list[str | None] = [taxonomy.current_name(name) for name in classes if taxonomy.blames_model(name)]
        for name in names or [None]:
            members.setdefault(name, set()).add(step)
    rates = class_rates(snapshot.population, weights, steps, [np.array(sorted(found)) for found in members.values()])
    rows = zip(members.items(), rates, strict=True)
    return worst_first([{"name": name, **asdict(rate), "faults": len(found)} for (name, found), rate in rows])


Groups = Iterator[tuple[str | None, Integers]]


def split_by(codes: Integers, steps: Integers) -> Iterator[tuple[int, Integers]]:
    order = np.argsort(codes, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(part):
            yield int(codes[part[0]]), steps[part]


def _column_groups(snapshot: Snapshot, column: str, steps: Integers) -> Groups:
    codes, names = codes_of(snapshot.table[column])
    return ((names[code], group) for code, group in split_by(codes[steps], steps))


def _tool_groups(snapshot: Snapshot) -> Groups:
    """A step counts once under each tool that it called."""
    tool_names = snapshot.table["tool_names"]
    codes, names = codes_of(pyarrow.compute.list_flatten(tool_names))
    steps = np.repeat(np.arange(len(tool_names)), pyarrow.compute.list_value_length(tool_names).to_numpy())
    wanted = snapshot.in_window[steps]
    for code, group in split_by(codes[wanted], steps[wanted]):
        yield names[code], group[np.diff(group, prepend=-1) > 0]


def _day_groups(snapshot: Snapshot, steps: Integers) -> Groups:
    days = snapshot.population.time[steps] // DAY
    return ((time_at(day * DAY).date().isoformat(), group) for day, group in split_by(days, steps))


def _rows(snapshot: Snapshot, weights: Weights, groups: Groups) -> list[dict[str, Any]]:
    heaviest = snapshot.population.weight[snapshot.in_window].max(initial=1)
    return [group_row(snapshot, weights, name, steps, heaviest) for name, steps in groups]


def group_row(
    snapshot: Snapshot, weights: Weights, name: str | None, steps: Integers, heaviest: float
) -> dict[str, Any]:
    """`heaviest` is the greatest weight in the window, of which the group is a part."""
    population = snapshot.population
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
