"""The [dashboard] section of flywheel.toml."""

from pydantic import Field

from flywheel.core.section import Section


class DashboardSettings(Section):
    """The pages that `flywheel serve` and `flywheel dashboard` serve."""

    host: str = "127.0.0.1"
    """Any address but loopback needs FLYWHEEL_DASHBOARD_TOKEN."""
    port: int = Field(default=8765, ge=0, le=65535)
    """0 for any free port."""
