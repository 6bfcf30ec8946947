"""The [sandbox] section of flywheel.toml."""

from flywheel.section import Section


class SandboxSettings(Section):
    """The limits of code and terminal cases."""
