"""What a page can ask for."""

from dataclasses import dataclass
from datetime import date

from flywheel.records import LabelSource
from flywheel.store.faults import Faults
from flywheel.store.summaries import DIMENSIONS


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
    def names(self) -> dict[str, str]:
        return {name: value for name in (*DIMENSIONS, "tool") if (value := getattr(self, name))}

    @property
    def has_names(self) -> bool:
        return bool(self.names)


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """Which of the traffic's faults, known or suspected. With no field set, all of them."""

    error_class: str | None = None
    cluster_id: str | None = None
    pair: tuple[str, str] | None = None  # the tool that was called, and the one that was due
    source: LabelSource | None = None  # who says that it is a fault

    def of(self, faults: Faults) -> Faults:
        called, due = self.pair or (None, None)
        names = {"error_class": self.error_class, "cluster_id": self.cluster_id, "source": self.source}
        return faults.within(**names, called=called, due=due)
