"""The draw that the review flow makes by itself."""

from datetime import timedelta

from flywheel.core.clock import now
from flywheel.review.drawing import draw
from flywheel.store.database import scalar, to_column
from flywheel.workspace import Workspace

# Older picks may never be answered, and must not shrink every later draw.
_UNANSWERED = """SELECT count(*) FROM picks JOIN draws USING (draw_id)
                 WHERE created_at > ? AND step_id NOT IN (SELECT step_id FROM labels WHERE source = 'person')"""


def draw_for_today(workspace: Workspace) -> int:
    """Once in 24 hours, draw the daily budget, less what is unanswered of the last week's draws. Counts the picks."""
    yesterday, last_week = (to_column(now() - timedelta(days)) for days in (1, 7))
    with workspace.store.reading() as connection:
        has_drawn = scalar(connection, "SELECT count(*) FROM draws WHERE created_at > ?", [yesterday])
        # Without pre-labels the day's whole budget would be spent blind.
        has_prelabels = scalar(connection, "SELECT count(*) FROM prelabels")
        budget = workspace.settings.review.daily_budget - scalar(connection, _UNANSWERED, [last_week])
    return len(draw(workspace, budget)) if has_prelabels and not has_drawn and budget > 0 else 0
