"""Connecting to the scheduler."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from flywheel.distributed.certificates import tls_security
from flywheel.workspace import Workspace

# Given an address and a client's options, gives a `distributed.Client`.
Connect = Callable[[str, dict[str, Any]], AbstractContextManager[Any]]


def _plain_client(address: str, options: dict[str, Any]) -> Any:
    from distributed import Client

    return Client(address, **options)  # type: ignore[no-untyped-call]


_connect: ContextVar[Connect] = ContextVar("connect", default=_plain_client)


@contextmanager
def connecting_with(connect: Connect) -> Iterator[None]:
    """The flows connect through Prefect's task runner, which the core does not know."""
    token = _connect.set(connect)
    try:
        yield
    finally:
        _connect.reset(token)


def open_client(workspace: Workspace) -> AbstractContextManager[Any]:
    settings = workspace.settings.dask
    options: dict[str, Any] = {"timeout": settings.wait_seconds, "set_as_default": False, "direct_to_workers": False}
    if settings.address.startswith("tls://"):
        options["security"] = tls_security(workspace)
    return _connect.get()(settings.address, options)
