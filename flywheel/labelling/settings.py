from flywheel.section import Section


class LabellingSettings(Section):
    """Pre-labels and clusters."""
