"""The [rollout] section of flywheel.toml."""

from flywheel.section import Section


class RolloutSettings(Section):
    """When a new model or prompt version in live traffic raises an alert."""
