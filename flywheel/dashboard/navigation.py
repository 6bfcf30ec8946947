"""The sidebar's entries, and the pages that the modules in pages/ declare."""

import pkgutil
from importlib import import_module
from typing import NamedTuple

from flywheel.dashboard import pages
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
    "Operations": [Entry("Review and health", "/health", "pulse")],
}


def all_pages() -> dict[str, Page]:
    modules = [import_module(f"{pages.__name__}.{found.name}") for found in pkgutil.iter_modules(pages.__path__)]
    return {page.path: page for module in modules for page in getattr(module, "PAGES", ())}
