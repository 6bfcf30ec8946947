from pydantic import Field

from flywheel.core.section import Section


class ReviewSettings(Section):
    """Draws and review in Argilla. ARGILLA_API_URL and ARGILLA_API_KEY name a server of your own."""

    daily_budget: int = Field(default=100, ge=0)
    """How many steps the review flow draws a day. 0 leaves drawing to `flywheel review draw`."""
    double_share: float = Field(default=0.1, ge=0, le=1)
    """The share of drawn steps that two people review, to measure their agreement."""
    port: int = Field(default=6900, ge=0, le=65535)
    """The local Argilla server's port on loopback, 0 for any free one."""
    argilla_workspace: str = Field(default="flywheel", min_length=1)
    """The workspace inside Argilla. Give each Flywheel workspace its own when they share a server."""
    reviewer: str = "argilla"
    """The review tool: a name in the entry point group flywheel.reviewers."""
