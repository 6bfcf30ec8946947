"""What a module in pages/ is made of. Each lists its pages in PAGES, and neither serves nor renders them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from flywheel.errors import FlywheelError
from flywheel.workspace import Workspace

FILTER_NAMES = ("days", "since", "until", "service", "model", "prompt_version", "tool")


class NotFoundError(FlywheelError):
    """The address names something that the workspace does not hold."""


@dataclass(frozen=True, slots=True)
class Visit:
    """One request for a page, from a browser or for the shared copy."""

    workspace: Workspace
    path: str
    query: Mapping[str, str]  # without empty values
    place_in_copy: Callable[[str, dict[str, str]], str | None] | None = None

    @property
    def is_shared(self) -> bool:
        """Erasure cannot reach the shared copy, so a page must then show no trace text."""
        return self.place_in_copy is not None

    def url(self, path: str, **parameters: object) -> str | None:
        """A link that keeps the filters, but for those given as None. None if the shared copy lacks that page."""
        kept = {name: self.query[name] for name in FILTER_NAMES if name in self.query}
        query = {name: str(value) for name, value in (kept | parameters).items() if value is not None}
        if self.place_in_copy:
            return self.place_in_copy(path, query)
        return f"{path}?{urlencode(query, errors='replace')}" if query else path

    def again(self, **changes: object) -> str | None:
        """A link to this page with some parameters changed."""
        return self.url(self.path, **{**self.query, **changes})

    def required(self, name: str) -> str:
        if name not in self.query:
            raise FlywheelError(f"The address lacks `{name}`. Follow a link to this page.")
        return self.query[name]

    def number(self, name: str, default: int, most: int = 1_000_000) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
            raise FlywheelError(f"`{name}` must be a whole number from 1 to {most:,}.")
        return int(text)


@dataclass(frozen=True, slots=True)
class View:
    """A page's content. Its template extends nothing: the layout goes around it."""

    template: str
    title: str
    context: dict[str, Any] = field(default_factory=dict)
    lead: str = ""  # a sentence under the title
    trail: Sequence[tuple[str, str | None]] = ()  # the pages above this one, with their links
    actions: Sequence[tuple[str, str | None]] = ()  # buttons beside the title; one without a link is left out


@dataclass(frozen=True, slots=True)
class Download:
    """A CSV file. Its cells are made inert on the way out."""

    name: str
    header: Sequence[str]
    rows: Iterable[Sequence[object]]


@dataclass(frozen=True, slots=True)
class Page:
    path: str  # fixed: ids go in the query, since they may hold any character
    show: Callable[[Visit], View | Download]
    section: str | None = None  # the path of its entry in the sidebar, if that is not its own
    is_filtered: bool = False  # whether it has the filter bar
    is_shared: bool = False  # whether the shared copy holds it, when a page there links to it
