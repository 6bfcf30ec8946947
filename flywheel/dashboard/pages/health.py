"""How review is going, and whether the pipeline runs. It asks neither Argilla nor Prefect, so works without them."""

from flywheel.core.errors import UnavailableError
from flywheel.dashboard.problems import find_problems
from flywheel.dashboard.view import Page, View, Visit
from flywheel.intake.health import left_out
from flywheel.review.plan_wording import plan_caveats, plan_headline
from flywheel.status.alarms import key_problem
from flywheel.status.flow_runs import last_runs
from flywheel.status.parts import part_states
from flywheel.store.damage import DamagedError

# Counts of what the settings or a user's refusal left out. Any other is a loss.
_BY_DESIGN = {
    "traces_sampled_out",
    "spans_without_consent",
    "sdk_refused",
    "copies_without_sdk",
    "feedback_without_step",
}
_QUEUES = {
    "awaiting_review": ("First review", "Drawn, and not yet answered"),
    "awaiting_second_review": ("Second review", "Reviewed twice, to measure agreement"),
    "awaiting_tie_break": ("Tie-break", "Two reviewers disagree"),
    "awaiting_correction": ("Correction", "The corrected call could not be used"),
    "awaiting_alternative": ("Alternative", "A candidate’s different answer may be right too"),
}


def review_and_health(visit: Visit) -> View:
    workspace = visit.workspace
    try:
        data = visit.insights.view()
        counts = data.counts()
    except DamagedError as error:
        raise UnavailableError(" ".join(filter(None, (key_problem(workspace), str(error))))) from None
    plan = visit.insights.plan(data)
    runs, parts = last_runs(workspace), part_states(workspace)
    return View(
        "health.html",
        "Review and health",
        {
            "counts": counts,
            "queues": [(*texts, counts[name]) for name, texts in _QUEUES.items()],
            "agreement": data.agreement,
            "double_share": workspace.settings.review.double_share,
            "plan": plan,
            "plan_headline": plan and plan_headline(plan, workspace.settings.rate.target),
            "plan_caveats": plan and " ".join(plan_caveats(plan, workspace.settings.rate.target)),
            "capacity": workspace.settings.intake.spool_megabytes * 2**20,
            "drops": [(text, value, name in _BY_DESIGN) for name, (text, value) in left_out(counts).items()],
            "flows": [(name, run, getattr(workspace.settings.schedules, name)) for name, run in runs.items()],
            "parts": parts,
            "problems": list(find_problems(workspace, counts)),
        },
        "What waits for people, and whether traffic is getting through.",
    )


PAGES = [Page("/health", review_and_health)]
