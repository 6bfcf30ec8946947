"""The draw that the review flow makes by itself."""

from datetime import timedelta

from flywheel.review.drawing import draw
from flywheel.review.status import review_status
from flywheel.store.database import now, scalar, to_column
from flywheel.workspace import Workspace


def draw_for_today(workspace: Workspace) -> int:
    """Fill the queue up to the daily budget, unless there was a draw in the last 24 hours. Counts the picks."""
    with workspace.store.reading() as connection:
        since = to_column(now() - timedelta(days=1))
        has_drawn = scalar(connection, "SELECT count(*) FROM draws WHERE created_at > ?", [since])
        # Without pre-labels the day's whole budget would be spent blind.
        has_prelabels = scalar(connection, "SELECT count(*) FROM prelabels")
    budget = workspace.settings.review.daily_budget - review_status(workspace)["awaiting_review"]
    return len(draw(workspace, budget)) if has_prelabels and not has_drawn and budget > 0 else 0
