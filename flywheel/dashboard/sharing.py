"""The shared copy: the pages that hold no trace text, as one file with no script and no requests."""

from markupsafe import Markup

from flywheel.core.clock import now
from flywheel.dashboard.filters import FILTER_NAMES, ONLY_TOOL, read_filters
from flywheel.dashboard.navigation import PAGES
from flywheel.dashboard.rendering import content_of, render, stylesheet
from flywheel.dashboard.view import SharedCopy, View, Visit
from flywheel.insights.live import Insights
from flywheel.workspace import Workspace

_MOST_PAGES = 200


def shared_copy(workspace: Workspace, filters: dict[str, str], facts: dict[str, str]) -> str:
    """Starts at the overview, which ends with the report's `facts`, and follows the links, the nearest first."""

    def place_of(path: str, query: dict[str, str]) -> str | None:
        is_same_traffic = all(query.get(name) == filters.get(name) for name in (*FILTER_NAMES, ONLY_TOOL))
        if not (is_same_traffic and path in PAGES and PAGES[path].is_shared):
            return None
        if (path, query) not in wanted:
            if len(wanted) == _MOST_PAGES:
                return None
            wanted.append((path, query))
        return f"#page-{wanted.index((path, query))}"

    insights, made_at = Insights(workspace), now()
    copy = SharedCopy(insights.view(read_filters(filters)), place_of)
    wanted, sheets = [("/", filters)], []
    for number, (path, query) in enumerate(wanted):  # it grows as pages ask for links
        visit, page = Visit(workspace, insights, path, query, copy), PAGES[path]
        view = page.show(visit)
        assert isinstance(view, View)
        context = {"view": view, "visit": visit, "page": page, "number": number, "made_at": made_at, "facts": facts}
        sheets.append(render("shared_page.html", content=content_of(view, visit), **context))
    # The overview comes last, since the stylesheet can only hide it from an earlier page that is the target.
    return render("shared.html", sheets=sheets[1:] + sheets[:1], stylesheet=Markup(stylesheet()))
