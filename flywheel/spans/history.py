"""What a reader of another tool's traces is, and what it can find."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from flywheel.core.json_values import Json
from flywheel.spans.records import Span


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation:
    """A score or a label, about the narrowest of a span, a trace and a conversation that it names."""

    tool: str  # where it was made
    name: str
    score: float | None = None
    label: str = ""
    comment: str = ""
    by_machine: bool = False  # the tool says that a model or a program gave it
    span_id: str = ""
    trace_id: str = ""
    conversation_id: str = ""


class HistoryFormat(Protocol):
    """Registers under the entry point `flywheel.history_formats`."""

    def records_in(self, value: Json) -> list[Json] | None:
        """The value itself, or the records that it wraps, as an API's page does. None if it is of another format."""

    def read(self, record: Json) -> Iterable[Span | Annotation]:
        """Spans in any dialect, with the same ids each time. Raises FlywheelError for a bad record."""


@dataclass(frozen=True, slots=True)
class Page:
    records: list[Json]  # which some HistoryFormat reads
    bookmark: str  # where to go on after them; it holds no trace text


class HistoryServer(Protocol):
    """Registers under the entry point `flywheel.history_servers`, with the name that `ingest --from` takes."""

    def __call__(self, url: str, project: str | None, bookmark: str | None) -> Iterator[Page]:
        """What came after the bookmark, oldest first."""
