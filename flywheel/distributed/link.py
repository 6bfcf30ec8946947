"""Connecting to the scheduler."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from flywheel.errors import UnavailableError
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
        options["security"] = _security(workspace)
    return _connect.get()(settings.address, options)


def _security(workspace: Workspace) -> Any:
    from distributed import Security

    settings = workspace.settings.dask
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    given = {name: str(workspace.home / path.expanduser()) for name, path in files.items() if path}
    security: Any = Security(require_encryption=True, **given)  # type: ignore[no-untyped-call]
    try:
        if security.get_connection_args("client")["ssl_context"]:
            return security
        cause = "they are not set"
    except OSError as error:
        cause = error.strerror or type(error).__name__
    raise UnavailableError(
        f"The certificates for the Dask cluster cannot be used: {cause}. Give PEM files as tls_ca_file, tls_cert and "
        f"tls_key under [dask] in {workspace.settings_path}."
    )
