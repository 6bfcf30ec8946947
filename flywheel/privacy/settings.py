from flywheel.section import Section


class PrivacySettings(Section):
    """What is scrubbed, and how long data is kept."""
