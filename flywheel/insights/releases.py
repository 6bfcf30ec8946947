"""Whether a cluster shrank from one prompt version or model to the next."""

from dataclasses import dataclass

from flywheel.insights.filters import Scope
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import Trend, trend_of
from flywheel.store.faults import read_releases

_SHOWN = 6


@dataclass(frozen=True, slots=True)
class Release:
    prompt_version: str
    model: str
    steps: int
    faults: int
    share: float  # of the real traffic's steps
    trend: Trend | None  # against the release before


def releases(view: View, cluster_id: str) -> list[Release]:
    """The newest pairs of a prompt version and a model, in the order that they appeared.

    Faults that only people found are left out, or a release that nobody has reviewed would seem to have mended them.
    """
    with view.reading() as connection:
        rows = read_releases(connection, Scope(cluster_id=cluster_id).of(view.faults))
    if not any(row["faults"] for row in rows):
        return []
    found, earlier = [], (0.0, 0.0, 0.0)
    for row in rows[-_SHOWN:]:
        size, squares, traffic = row["size"], row["squares"], row["traffic"]
        trend = trend_of(size, size + earlier[0], squares + earlier[1], traffic, earlier[2])
        found.append(Release(row["prompt_version"], row["model"], row["steps"], row["faults"], size / traffic, trend))
        earlier = size, squares, traffic
    return found
