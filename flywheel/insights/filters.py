"""What a page can ask for."""

from dataclasses import dataclass
from datetime import date

from flywheel.records import LabelSource


@dataclass(frozen=True, slots=True, kw_only=True)
class Filters:
    """Which traffic. Days are in UTC, and both ends count. Without them, the window is that of `flywheel report`."""

    since: date | None = None
    until: date | None = None
    days: int | None = None  # the window's length, unless `since` is given
    service: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    agent: str | None = None
    tool: str | None = None

    @property
    def has_names(self) -> bool:
        return bool(self.service or self.model or self.prompt_version or self.agent or self.tool)


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """Which of the traffic's faults, known or suspected. With no field set, all of them."""

    error_class: str | None = None
    cluster_id: str | None = None
    pair: tuple[str, str] | None = None  # the tool that was called, and the one that was due
    source: LabelSource | None = None  # who says that it is a fault
