"""What a module in pages/ is made of. Each lists its pages in PAGES, and neither serves nor renders them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from flywheel.core.errors import FlywheelError
from flywheel.dashboard.filters import CHOSEN, FILTER_NAMES, ONLY_TOOL, read_filters, whole_number
from flywheel.insights.filters import Filters
from flywheel.insights.live import Insights
from flywheel.insights.view import View as Data
from flywheel.store.selection import Selection
from flywheel.store.summaries import NONE
from flywheel.workspace import Workspace

T = TypeVar("T")

_MOST_UNEXAMINED = 0.05
_ALL_TRAFFIC = Filters(since=date(1970, 1, 1))


class NotFoundError(FlywheelError):
    """The address names something that the workspace does not hold."""


@dataclass(frozen=True, slots=True)
class SharedCopy:
    data: Data  # one for all its pages, so that their figures agree
    place_of: Callable[[str, dict[str, str]], str | None]  # the link to a path and query, if the copy holds that page


@dataclass(frozen=True)
class Paged(Generic[T]):
    items: Sequence[T]
    number: int
    has_more: bool


@dataclass(frozen=True)
class Visit:
    """One request for a page, from a browser or for the shared copy."""

    workspace: Workspace
    insights: Insights
    path: str
    query: Mapping[str, str]  # without empty values
    copy: SharedCopy | None = None

    @cached_property
    def data(self) -> Data:
        """The traffic that the filters select."""
        return self.copy.data if self.copy else self.insights.view(read_filters(self.query))

    @property
    def all_data(self) -> Data:
        """All stored traffic, to tell what the filters leave out from what does not exist."""
        return self.data.under(_ALL_TRAFFIC)

    @property
    def selection(self) -> Selection:
        window, filters = self.data.window, self.data.filters
        return Selection(window.since, window.last_time, {name: getattr(filters, name) for name in CHOSEN})

    @property
    def has_rate(self) -> bool:
        """A step with no call enters the rate only by being a fault, so those steps alone would always give 100%."""
        return self.data.filters.tool != NONE

    @property
    def is_behind(self) -> bool:
        """Whether labelling lacks enough of the steps to matter. Live traffic always has a few that it has not seen."""
        return self.data.unexamined > _MOST_UNEXAMINED * self.data.size

    @property
    def is_shared(self) -> bool:
        """Erasure cannot reach the shared copy, so a page must then show no trace text."""
        return self.copy is not None

    def url(self, path: str, /, **parameters: object) -> str | None:
        """A link that keeps the filters, but for those given as None. None if the shared copy lacks that page."""
        kept = {name: self.query[name] for name in FILTER_NAMES if name in self.query}
        query = {name: str(value) for name, value in (kept | parameters).items() if value is not None}
        if self.copy:
            return self.copy.place_of(path, query)
        return f"{path}?{urlencode(query, errors='replace')}" if query else path

    def narrowed(self, path: str, /, **parameters: object) -> str | None:
        """A link to more of the same steps, which also keeps this page's one tool."""
        return self.url(path, **{ONLY_TOOL: self.query.get(ONLY_TOOL)} | parameters)

    def again(self, /, **changes: object) -> str | None:
        """A link to this page with some parameters changed."""
        return self.url(self.path, **{**self.query, **changes})

    def unfiltered(self) -> str | None:
        return self.again(**dict.fromkeys([*FILTER_NAMES, ONLY_TOOL, "page", "cursor"]))

    def required(self, name: str) -> str:
        if name not in self.query:
            raise FlywheelError(f"The address lacks `{name}`. Follow a link to this page.")
        return self.query[name]

    def page_of(self, items: Sequence[T], size: int) -> Paged[T]:
        """The page that the address asks for."""
        return self.page_from(lambda limit, offset: items[offset : offset + limit], size)

    def page_from(self, read: Callable[[int, int], Sequence[T]], size: int) -> Paged[T]:
        """The same, from a function of a limit and an offset."""
        number = whole_number(self.query, "page", 1_000_000) or 1
        items = read(size + 1, (number - 1) * size)
        return Paged(items[:size], number, len(items) > size)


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
