"""The sidebar's entries, and the pages that the modules in pages/ declare."""

from typing import NamedTuple

from flywheel.dashboard.pages import (
    clusters,
    conversation,
    detectors,
    fixes,
    health,
    judge,
    overview,
    policy,
    regression,
    regression_run,
    reviews,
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
    "Evidence": [
        Entry("Reviews", "/reviews", "person"),
        Entry("Judge", "/judge", "spark"),
        Entry("Policy", "/policy", "rule"),
        Entry("Detectors", "/detectors", "check"),
    ],
    "Releases": [
        Entry("Fixes", "/fixes", "lever"),
        Entry("Regression", "/regression", "shield"),
        Entry("Rollout", "/rollout", "split"),
    ],
    "Operations": [Entry("Review and health", "/health", "pulse")],
}


_MODULES = (
    clusters,
    conversation,
    detectors,
    fixes,
    health,
    judge,
    overview,
    policy,
    regression,
    regression_run,
    reviews,
    rollout,
    search,
    taxonomy,
)
PAGES: dict[str, Page] = {page.path: page for module in _MODULES for page in module.PAGES}
