from flywheel.section import Section


class IntakeSettings(Section):
    """Receiving, sampling and storing traffic."""
