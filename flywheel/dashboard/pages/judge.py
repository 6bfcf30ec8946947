"""What the judge has read and marked, and how often it is right."""

from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Page, View, Visit
from flywheel.review import wording
from flywheel.review.detector_quality import detector_rows
from flywheel.store.flagged_steps import judge_coverage, judge_flags, judge_steps

_STEPS_A_PAGE = 25


def judge(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Judge")
    rows = [row for row in detector_rows(visit.workspace, visit.data.snapshot) if row["kind"] == "judge"]
    with visit.workspace.store.reading() as connection:
        coverage, flags = judge_coverage(connection, visit.selection), judge_flags(connection, visit.selection)
        page = visit.page_from(lambda *place: judge_steps(connection, visit.selection, *place), _STEPS_A_PAGE)
    context = {
        "coverage": coverage,
        "flags": flags,
        "page": None if visit.is_shared else page,
        "rows": rows,
        "notes": wording.judge_notes(rows),
        "counts": visit.data.counts(),
        "settings": visit.workspace.settings.judge,
    }
    lead = "Your own LLM reads conversations and marks faults. Its marks send people to look, and are not verdicts."
    return View("judge.html", "Judge", context, lead=lead)


PAGES = [Page("/judge", judge, is_filtered=True, is_shared=True)]
