"""The counts of `flywheel status`, without asking the store again."""

from dataclasses import dataclass

from flywheel.insights.view import View
from flywheel.intake.health import intake_status
from flywheel.regression.health import regression_status
from flywheel.regression.outbox import alert_status
from flywheel.review.status import AgreementReport
from flywheel.store.database import MIGRATIONS


@dataclass(frozen=True, slots=True)
class Health:
    counts: dict[str, int]
    agreement: AgreementReport


def health(view: View) -> Health:
    """It ignores the filters. The spool's counts are current, and the store's are as of the view."""
    index, workspace = view.index, view.workspace
    stored = {
        "format_version": len(MIGRATIONS),
        "conversations": index.conversations,
        "steps": index.size,
        "prelabelled": index.prelabelled,
    }
    counts = stored | index.tables.counts | regression_status(workspace) | intake_status(workspace)
    return Health(counts | alert_status(workspace), index.tables.agreement)
