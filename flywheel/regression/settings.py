from flywheel.section import Section


class RegressionSettings(Section):
    """Sets, candidates and the gate."""
