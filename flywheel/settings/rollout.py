"""The [rollout] section of flywheel.toml."""

from pydantic import Field

from flywheel.core.section import Section


class RolloutSettings(Section):
    """When a new model or prompt version in live traffic raises an alert."""

    error_threshold: float = Field(default=0.005, ge=0, le=1)
    """The rise in the error rate that calls for a rollback: 0.005 is half a point. It holds for pre-labels too."""
    retry_threshold: float = Field(default=0.02, ge=0, le=1)
    """The same for the share of conversations in which the user had to try again."""
    hand_over_threshold: float = Field(default=0.02, ge=0, le=1)
    """The same for conversations that were handed to a person. policy.yaml says which tools do that."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=0.5)
    """How often a version within all three thresholds may raise an alert, however often it is checked."""
    new_cluster_conversations: int = Field(default=5, ge=2)
    """A new cluster raises an alert once it has struck this many stored conversations."""
