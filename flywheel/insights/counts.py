"""The counts of `flywheel status`, which the dashboard shows too."""

from flywheel.intake.health import intake_status
from flywheel.regression.health import regression_status
from flywheel.regression.outbox import alert_status
from flywheel.review.status import review_status
from flywheel.store.counts import read_counts
from flywheel.store.judge_requests import judge_counts
from flywheel.workspace import Workspace


def store_counts(workspace: Workspace) -> dict[str, int]:
    with workspace.store.reading() as connection:
        counts = read_counts(connection) | judge_counts(connection)
    return counts | review_status(workspace)


def file_counts(workspace: Workspace) -> dict[str, int]:
    """Of the spool, sets, runs and alerts. These never wait for the store."""
    return alert_status(workspace) | regression_status(workspace) | intake_status(workspace)
