"""What a page about live traffic shows when there is none."""

from flywheel.dashboard.view import View, Visit
from flywheel.intake.health import intake_status
from flywheel.status.parts import part_states


def no_traffic(visit: Visit, title: str) -> View:
    workspace = visit.workspace
    waiting = 0 if visit.data.stored else intake_status(workspace)["spans_waiting"]
    is_served = not visit.is_shared and bool(part_states(workspace))
    return View("no_traffic.html", title, {"spans_waiting": waiting, "is_served": is_served})
