from flywheel.section import Section


class ReviewSettings(Section):
    """Draws and review in Argilla."""
