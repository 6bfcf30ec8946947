"""Turns a function into a Prefect flow whose last run the workspace remembers."""

import functools
from collections.abc import Callable
from typing import TypeVar

from prefect import Flow, flow

from flywheel.operations.flow_runs import recording
from flywheel.workspace import Workspace

Result = TypeVar("Result")


def recorded_flow(body: Callable[[], Result]) -> Flow[[], Result]:
    @functools.wraps(body)
    def recorded() -> Result:
        with recording(Workspace(), body.__name__):
            return body()

    return flow(name=f"flywheel-{body.__name__}")(recorded)
