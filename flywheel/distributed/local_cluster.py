"""`flywheel dask`: a scheduler and workers on this machine, which admit only the workspace's own processes."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from flywheel.core.errors import FlywheelError
from flywheel.core.progress import say
from flywheel.distributed.certificates import tls_security
from flywheel.settings.dask import is_loopback
from flywheel.workspace import Workspace

_DASK_CONFIG = {
    # Dask's status pages have no login, and listen even with its dashboard off.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # These feed only those pages, and use CPU while idle.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def serve_cluster(workspace: Workspace, workers: int) -> None:
    """Run until SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), local_cluster(workspace, workers) as cluster:
        say(f"Dask: {cluster.scheduler_address}. Workers: {workers}. Ctrl-C stops them.")
        while True:
            signal.pause()


@contextmanager
def local_cluster(workspace: Workspace, workers: int) -> Iterator[Any]:
    import dask
    from distributed import LocalCluster

    address, where = workspace.settings.dask.address, f"under [dask] in {workspace.settings_path}"
    if not (address.startswith("tls://") and is_loopback(address)):
        raise FlywheelError(f'A cluster on this machine needs address = "tls://127.0.0.1:8786" {where}.')
    place = urlsplit(address)
    with dask.config.set(_DASK_CONFIG):
        try:
            cluster = LocalCluster(  # type: ignore[no-untyped-call]
                host=place.netloc.rpartition(":")[0],
                scheduler_port=place.port,
                security=tls_security(workspace),
                n_workers=workers,
                threads_per_worker=1,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
        except RuntimeError as error:
            raise FlywheelError(f"Dask cannot start at {address}: {error.__cause__}. Set another {where}.") from None
        with cluster:
            yield cluster
