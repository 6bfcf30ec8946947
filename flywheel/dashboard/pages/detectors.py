"""How well the judge, the built-in checks and the rules do in people's audits."""

from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Page, View, Visit
from flywheel.detectors.checks import CHECKS
from flywheel.review import wording
from flywheel.review.detector_quality import detector_rows


def detectors(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Detectors")
    rows = detector_rows(visit.workspace, visit.data.snapshot)
    context = {"rows": rows, "titles": wording.DETECTORS, "checks": CHECKS, "notes": wording.judge_notes(rows)}
    lead = "They decide where people look, and never the error rate. People’s blind audits measure them."
    return View("detectors.html", "Detectors", context, lead=lead)


PAGES = [Page("/detectors", detectors, is_filtered=True, is_shared=True)]
