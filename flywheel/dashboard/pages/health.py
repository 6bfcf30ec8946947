"""How review is going, and whether the wheel turns. It asks neither Argilla nor Prefect, so it answers without them."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from flywheel.dashboard.formats import count
from flywheel.dashboard.view import Page, View, Visit
from flywheel.insights.health import health
from flywheel.intake.health import left_out
from flywheel.operations.flow_runs import FlowRun, last_runs
from flywheel.operations.supervisor import PartState, part_states
from flywheel.statistics.wording import plan_text
from flywheel.store.database import now
from flywheel.workspace import Workspace

# Counts of what the settings or a user's refusal left out. Any other is a loss.
_BY_DESIGN = {"traces_sampled_out", "spans_without_consent", "sdk_refused", "feedback_without_step"}
_SPOOL_NEARLY_FULL = 0.8
_INGEST_GRACE_SECONDS = 1800
_QUEUES = {
    "awaiting_review": ("First review", "Drawn, and not yet answered"),
    "awaiting_second_review": ("Second review", "Reviewed twice, to measure agreement"),
    "awaiting_tie_break": ("Tie-break", "Two reviewers disagree"),
    "awaiting_correction": ("Correction", "The corrected call could not be used"),
    "awaiting_alternative": ("Alternative", "A candidate’s different answer may be right too"),
}


def review_and_health(visit: Visit) -> View:
    workspace, data = visit.workspace, visit.insights.view()
    state, plan = health(data), visit.insights.plan(data)
    counts, runs, parts = state.counts, last_runs(workspace), part_states(workspace)
    capacity = workspace.settings.intake.spool_megabytes * 2**20
    return View(
        "health.html",
        "Review and health",
        {
            "counts": counts,
            "queues": [(*texts, counts[name]) for name, texts in _QUEUES.items()],
            "agreement": state.agreement,
            "double_share": workspace.settings.review.double_share,
            "plan": plan,
            "plan_lines": plan_text(plan, workspace.settings.rate.target).splitlines() if plan else [],
            "capacity": capacity,
            "drops": [(text, value, name in _BY_DESIGN) for name, (text, value) in left_out(counts).items()],
            "flows": [(name, run, getattr(workspace.settings.schedules, name)) for name, run in runs.items()],
            "parts": parts,
            "problems": list(_problems(workspace, counts, runs, parts, capacity)),
            "span": _span,
            "since": _since,
        },
        "What waits for people, and whether traffic is getting through.",
    )


def _problems(
    workspace: Workspace,
    counts: Mapping[str, int],
    runs: Mapping[str, FlowRun | None],
    parts: Mapping[str, PartState],
    capacity: float,
) -> Iterator[str]:
    for name, part in parts.items():
        if not part.is_up:
            yield f"The {name} is not up. `logs/{name}.log` in the workspace says why."
    for name, run in runs.items():
        if run and run.state == "failed":
            yield f"The {name} flow failed {_since(run.ended or run.started)}."
    if (used := counts["spool_bytes"] / capacity) > _SPOOL_NEARLY_FULL:
        yield f"The spool is {used:.0%} full, and refuses traffic when it is full. Run `flywheel ingest`."
    if (waited := counts["oldest_waiting_seconds"]) > workspace.settings.intake.idle_seconds + _INGEST_GRACE_SECONDS:
        yield f"Spans have waited {_span(waited)} in the spool. `flywheel ingest` stores them."
    if aside := counts["traces_set_aside"]:
        yield f"{count(aside, 'trace')} could not be stored. `flywheel ingest --retry` tries again."
    if counts["erasures_pending"]:
        yield "An erasure has not reached every copy. `flywheel erase` finishes it."


def _span(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * length:
            return count(seconds / length, unit)
    return count(max(seconds, 0), "second")


def _since(moment: datetime) -> str:
    return f"{_span((now() - moment).total_seconds())} ago"


PAGES = [Page("/health", review_and_health)]
