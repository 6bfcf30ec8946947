from pydantic import Field

from flywheel.core.section import Section


class RateSettings(Section):
    """The error rate and its target."""

    target: float = Field(default=0.01, gt=0, lt=1)
    """The error rate to stay under, as a fraction: 0.01 is 1%."""
    window_days: int = Field(default=30, ge=1, le=36500)
    """Reports and draws cover this many days, up to the newest step whose clock is right."""
    audit_share: float = Field(default=0.8, ge=0.1, le=1)
    """The least part of each draw that is a random audit. More narrows the interval, and less finds more faults."""
