"""Where a local model's work runs: in this process, or on the Dask cluster that the settings name."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from flywheel.core.plugins import load_named
from flywheel.workspace import Workspace

Item = TypeVar("Item")
Result = TypeVar("Result")
# Takes a model's folder and some items, and gives a result for each. It is pickled to reach another machine.
Work = Callable[[Path, Sequence[Item]], list[Result]]


class Map(Protocol):
    def __call__(self, work: Work[Item, Result], model: Path, items: Sequence[Item]) -> list[Result]:
        """What `work(model, items)` gives, wherever it runs and however the items are split."""


def map_for(workspace: Workspace) -> Map:
    return partial(load_named("dask", "map"), workspace) if workspace.settings.dask.address else _map_here


def _map_here(work: Work[Item, Result], model: Path, items: Sequence[Item]) -> list[Result]:
    return work(model, items)
