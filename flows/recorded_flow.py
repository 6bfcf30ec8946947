"""Turns a function into a Prefect flow that records its last run, and reaches Dask through prefect-dask."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from prefect import Flow, flow

from flywheel.distributed.client import connecting_with
from flywheel.status.flow_runs import recording
from flywheel.workspace import Workspace

Result = TypeVar("Result")


def recorded_flow(body: Callable[[], Result]) -> Flow[[], Result]:
    @functools.wraps(body)
    def recorded() -> Result:
        with recording(Workspace(), body.__name__), connecting_with(_through_task_runner):
            return body()

    return flow(name=f"flywheel-{body.__name__}")(recorded)


@contextmanager
def _through_task_runner(address: str, options: dict[str, Any]) -> Iterator[Any]:
    """Started only once there is work, so that an idle run needs no cluster.

    Batches go to its client as plain calls. As Prefect tasks, they would hand the workers Prefect's credentials, and
    need a way back to a server that may listen on loopback alone.
    """
    from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address, client_kwargs=options) as runner:
        yield runner.client
