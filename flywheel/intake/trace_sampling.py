"""Sampling at the receiver."""

from flywheel.intake.parcels import Contents
from flywheel.intake.settings import IntakeSettings
from flywheel.records import Step


def sample(
    settings: IntakeSettings, conversations: list[list[Step]], families: list[Contents]
) -> tuple[list[list[Step]], int]:
    return conversations, 0
