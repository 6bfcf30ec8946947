"""The candidates of a set: their verdicts, their pass rates against cost and latency, and their history."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from flywheel.dashboard import formats
from flywheel.dashboard.charts import Dot, Series
from flywheel.dashboard.gating import Gated, standings
from flywheel.dashboard.run_history import StoredRun, read_history
from flywheel.dashboard.view import NotFoundError, Page, View, Visit
from flywheel.regression.sets import PROMOTED, current_versions

_LEAD = "How candidates score on frozen cases. A set leans toward known faults, so this is not the production rate."
_TONES = {"pass": "good", "fail": "bad", "inconclusive": "warn"}

_MOST_CANDIDATES, _MOST_LINES, _RUNS_A_PAGE = 12, 6, 10
_NEVER = datetime.min.replace(tzinfo=UTC)
_CHART_SPAN = timedelta(days=365)


def regression(visit: Visit) -> View:
    workspace = visit.workspace
    history = read_history(workspace)
    sets = sorted({run.header.set_name for run in history.runs}, key=lambda name: (name != PROMOTED, name))
    if not sets:
        has_candidates = bool(workspace.settings.regression.candidates)
        context = {"has_set": bool(current_versions(workspace)), "has_candidates": has_candidates}
        return View("regression_empty.html", "Regression", context | {"problems": history.problems}, _LEAD)
    if (name := visit.query.get("set", sets[0])) not in sets:
        raise NotFoundError("No run was made on a set of that name.")

    runs = [run for run in history.runs if run.header.set_name == name]
    baseline = history.baselines.get(name)
    shown = _candidates_of(runs)[:_MOST_CANDIDATES]
    rows = standings(workspace, history, [r for r in runs if r.header.candidate in shown], in_full=visit.is_shared)
    if baseline and all(run.header.id != baseline.header.id for run, _ in rows):
        rows.append((baseline, Gated()))
    baseline_id = baseline and baseline.header.id
    rows.sort(key=lambda row: (row[0].header.id != baseline_id, -(row[0].pass_rate or 0)))

    def dots(measure: Callable[[StoredRun], float | None]) -> list[Dot]:
        return [
            Dot(
                "Baseline" if run.header.id == baseline_id else run.header.candidate,
                x,
                run.pass_rate,
                tone=_TONES[result.decision.verdict] if result and result.decision else "neutral",
                url=visit.url("/regression/run", id=run.header.id),
            )
            for run, result in rows
            if run.header.subset == "all" and run.pass_rate is not None and (x := measure(run)) is not None
        ]

    ended = {
        run.header.candidate: run.header.ended_at for run, _ in sorted(rows, key=lambda row: row[0].header.ended_at)
    }
    return View(
        "regression.html",
        "Regression",
        {
            "sets": sets,
            "set_name": name,
            "baseline": baseline,
            "rows": rows,
            "unfinished": [
                run.header
                for run in history.unfinished
                if run.header.set_name == name and run.header.started_at > ended.get(run.header.candidate, _NEVER)
            ],
            "is_waiting": any(result is None for _, result in rows),
            "failed": [run for run, result in rows if result and result.decision and result.decision.verdict == "fail"],
            "by_cost": dots(lambda run: run.cost),
            "by_latency": dots(StoredRun.latency),
            "page": visit.page_of(runs, _RUNS_A_PAGE),
            "run_count": len(runs),
            "problems": history.problems,
            **_over_time(runs),
        },
        _LEAD,
    )


def _candidates_of(runs: Sequence[StoredRun]) -> list[str]:
    return list(dict.fromkeys(run.header.candidate for run in runs))


def _over_time(runs: Sequence[StoredRun]) -> dict[str, Any]:
    """Each candidate's last whole run of each day. Days with no run are left out. A single day is drawn run by run."""
    since = runs[0].header.ended_at - _CHART_SPAN
    whole = [run for run in runs if run.header.subset == "all" and run.header.ended_at > since]
    names = sorted(_candidates_of(whole)[:_MOST_LINES])
    rates = {(run.header.candidate, run.header.ended_at.date()): run.pass_rate for run in reversed(whole)}
    days = sorted({day for name, day in rates if name in names})
    if len(days) > 1:
        lines = [Series(name, [rates.get((name, day)) for day in days]) for name in names]
        return {"times": [formats.day(day) for day in days], "lines": lines, "is_by_day": True}
    own = {name: [run.pass_rate for run in reversed(whole) if run.header.candidate == name] for name in names}
    most = max(map(len, own.values()), default=0)
    lines = [Series(name, [*values, *[None] * (most - len(values))]) for name, values in own.items()]
    return {"times": [f"Run {n + 1}" for n in range(most)], "lines": lines, "is_by_day": False}


PAGES = [Page("/regression", regression, is_shared=True)]
