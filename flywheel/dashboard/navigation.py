"""The sidebar's entries, and the pages that the modules in pages/ declare."""

from typing import NamedTuple

from flywheel.dashboard.pages import (
    clusters,
    conversation,
    detectors,
    health,
    overview,
    regression,
    regression_run,
    rollout,
    search,
    taxonomy,
)
from flywheel.dashboard.view import Page


class Entry(NamedTuple):
    title: str
    path: str
    icon: str


SIDEBAR = {
    "Production": [
        Entry("Overview", "/", "gauge"),
        Entry("Taxonomy", "/taxonomy", "grid"),
        Entry("Clusters", "/clusters", "cluster"),
        Entry("Search", "/search", "search"),
    ],
    "Releases": [Entry("Regression", "/regression", "shield"), Entry("Rollout", "/rollout", "split")],
    "Operations": [Entry("Detectors", "/detectors", "spark"), Entry("Review and health", "/health", "pulse")],
}


_MODULES = (clusters, conversation, detectors, health, overview, regression, regression_run, rollout, search, taxonomy)
PAGES: dict[str, Page] = {page.path: page for module in _MODULES for page in module.PAGES}
