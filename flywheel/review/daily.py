"""The draw that the review flow makes by itself."""

from datetime import timedelta

from flywheel.core.clock import now
from flywheel.review.drawing import draw
from flywheel.store.draws import is_draw_due, unanswered_picks
from flywheel.workspace import Workspace


def draw_for_today(workspace: Workspace) -> int:
    """Once in 24 hours, draw the daily budget, less what is unanswered of the last week's draws. Counts the picks."""
    with workspace.store.reading() as connection:
        is_due = is_draw_due(connection, now() - timedelta(days=1))
        # Older picks may never be answered, and must not shrink every later draw.
        budget = workspace.settings.review.daily_budget - unanswered_picks(connection, now() - timedelta(days=7))
    return len(draw(workspace, budget)) if is_due and budget > 0 else 0
