"""Finding steps by their words, their ids or their faults."""

from collections.abc import Mapping
from itertools import islice

from flywheel.core.errors import FlywheelError
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Download, Page, View, Visit
from flywheel.insights import listing
from flywheel.insights.filters import Scope
from flywheel.records import LabelSource

_SHOWN: dict[str, tuple[str, LabelSource | None]] = {
    "faults": ("Faults and suspects", None),
    "reviewed": ("Confirmed", "person"),
    "rule": ("By rule", "rule"),
    "guessed": ("Model’s guesses", "model"),
}
_MOST_EXPORTED = 10_000
_COLUMNS = (
    "step_id conversation_id time service model prompt_version tools request reply "
    "verdict verdict_source classes guessed_p_error cluster_id evidence agent last_message results"
).split()


def search(visit: Visit) -> View:
    if not visit.data.stored:
        return no_traffic(visit, "Search")
    scope, text = _question(visit)
    found = listing.steps(visit.data, scope, text, visit.query.get("cursor"))
    context = {
        "found": found,
        "text": text,
        "scope": scope,
        "views": _SHOWN,
        "longest": listing.LONGEST_SEARCH,
    }
    export = export_button(visit, found.total, {**visit.query, "cursor": None})
    return View("search.html", "Search", context, actions=[export] * bool(found.rows or found.cursor))


def export_button(visit: Visit, steps: int | None, question: Mapping[str, object]) -> tuple[str, str | None]:
    """It says so if the export may not hold all the steps."""
    limit = f" (up to {_MOST_EXPORTED:,})" if steps is None or steps > _MOST_EXPORTED else ""
    return f"Export CSV{limit}", visit.narrowed("/search.csv", **question)


def search_csv(visit: Visit) -> Download:
    rows = islice(listing.all_steps(visit.data, *_question(visit)), _MOST_EXPORTED)
    return Download("steps.csv", _COLUMNS, map(_cells, rows))


def _cells(row: listing.StepRow) -> list[object]:
    origin = [row.step_id, row.conversation_id, row.time.isoformat(), row.service, row.model, row.prompt_version]
    judged = [row.verdict, row.source, ", ".join(row.classes), row.p_error, row.cluster_id, row.evidence]
    return [*origin, ", ".join(row.tools), row.request, row.reply, *judged, row.agent, row.last_message, row.results]


def _question(visit: Visit) -> tuple[Scope | None, str]:
    query = visit.query
    show, text = query.get("show"), " ".join(query.get("q", "").split())
    if show and show not in _SHOWN:
        raise FlywheelError(f"In the address, `show` must be one of {', '.join(_SHOWN)}.")
    scope = Scope(
        error_class=query.get("class"),
        cluster_id=query.get("cluster"),
        pair=(visit.required("called"), visit.required("due")) if "called" in query or "due" in query else None,
        source=_SHOWN[show][1] if show else None,
    )
    return scope if show or scope != Scope() else None, text


PAGES = [Page("/search", search, is_filtered=True), Page("/search.csv", search_csv, section="/search")]
