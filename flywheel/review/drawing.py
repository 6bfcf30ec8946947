"""Drawing steps or conversations for review, and planning how many to draw."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from flywheel.core.clock import now
from flywheel.core.errors import FlywheelError
from flywheel.review.snapshot import take_snapshot
from flywheel.statistics.design import choose
from flywheel.statistics.planning import Plan, plan
from flywheel.statistics.population import Unit
from flywheel.store.draws import is_draw_due, microseconds, record_draw, unanswered_records
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Pick:
    step_id: str
    source_id: str | None
    probability: float  # of being picked by this draw, given the draws before it
    is_audit: bool  # it must be shown with no suggestion or evidence
    conversation_id: str


def draw(
    workspace: Workspace, budget: int, seed: int | None = None, *, days: int | None = None, unit: Unit = "steps"
) -> list[Pick]:
    """Record a draw from the window's steps that have no label and were never picked.

    The order is random, but in a draw of conversations the steps of each stay together.
    """
    if budget < 1:
        raise FlywheelError(f"a budget of {budget} draws nothing. Give the number of {unit} to review, 1 or more.")
    with workspace.exclusively("draw"):
        snapshot = take_snapshot(workspace, days, hints=True)
        chosen = choose(
            snapshot.population,
            snapshot.draws,
            snapshot.hints(),
            budget=budget,
            unit=unit,
            since=microseconds(snapshot.window.since),
            audit_share=workspace.settings.rate.audit_share,
            # Draws must be independent, even if a script gives them all one seed.
            random=np.random.default_rng(None if seed is None else [seed % 2**64, len(snapshot.draws)]),
        )
        if chosen is None:
            return []
        with workspace.store.writing() as connection:
            return [Pick(**row) for row in record_draw(connection, snapshot, chosen, budget)]


def draw_for_today(workspace: Workspace) -> int:
    """Once in 24 hours, draw the daily budget, less what is unanswered of the last week's draws. Counts the picks."""
    settings = workspace.settings.review
    with workspace.store.reading() as connection:
        is_due = is_draw_due(connection, now() - timedelta(days=1))
        # Older picks may never be answered, and must not shrink every later draw.
        budget = settings.daily_budget - unanswered_records(connection, now() - timedelta(days=7))
    return len(draw(workspace, budget, unit=settings.daily_unit)) if is_due and budget > 0 else 0


def plan_review(workspace: Workspace, *, days: int | None = None) -> Plan:
    """How many more labels would settle the verdict."""
    snapshot = take_snapshot(workspace, days, hints=True)
    since = microseconds(snapshot.window.since)
    return plan(snapshot.population, snapshot.draws, snapshot.hints(), since, workspace.settings.rate)
