"""The conversations that people have reviewed, whole or in part, and those that wait for them."""

from flywheel.core.errors import FlywheelError
from flywheel.dashboard.no_traffic import no_traffic
from flywheel.dashboard.view import Page, View, Visit
from flywheel.store.reviewed_conversations import Kind, count_conversations, list_conversations

_KINDS: dict[Kind, str] = {"all": "All", "faulty": "With a fault", "whole": "Reviewed whole", "waiting": "Waiting"}
_CONVERSATIONS_A_PAGE = 50


def reviews(visit: Visit) -> View:
    if not visit.data.size:
        return no_traffic(visit, "Reviews")
    if not (kind := next((kind for kind in _KINDS if kind == visit.query.get("show", "all")), None)):
        raise FlywheelError(f"In the address, `show` must be one of {', '.join(_KINDS)}.")
    with visit.workspace.store.reading() as connection:
        counts = count_conversations(connection, visit.selection)
        page = visit.page_from(
            lambda *place: list_conversations(connection, visit.selection, kind, *place), _CONVERSATIONS_A_PAGE
        )
    tabs = [
        (f"{title} · {counts[each]:,}", visit.again(show=each, page=None), each == kind)
        for each, title in _KINDS.items()
    ]
    lead = "Conversations that people have read. Review seeks out faults, so these counts are not a rate."
    context = {"page": page, "tabs": tabs, "counts": counts, "kind": kind}
    return View("reviews.html", "Reviews", context, lead=lead, actions=[("Queues and agreement", visit.url("/health"))])


PAGES = [Page("/reviews", reviews, is_filtered=True)]
