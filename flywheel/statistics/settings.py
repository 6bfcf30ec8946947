from flywheel.section import Section


class RateSettings(Section):
    """The error rate and its target."""
