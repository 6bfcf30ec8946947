"""The receiver's process: it fills the spool, and needs neither the store nor a model."""

import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import uvicorn

from flywheel.access.listening import is_loopback, listen, place_of
from flywheel.access.signing import secret_path
from flywheel.core.background import in_background
from flywheel.core.errors import FlywheelError
from flywheel.core.files import write_atomically
from flywheel.core.progress import say
from flywheel.intake.exports import Exports
from flywheel.intake.over_http import build_app
from flywheel.workspace import Workspace

TOKEN_VARIABLE = "FLYWHEEL_TOKEN"

_WORKERS = 4  # for each transport: enough to decode one request while others wait for the disk
_TIDY_SECONDS = 5


@contextmanager
def receiving(workspace: Workspace, host: str, port: int, grpc_port: int | None) -> Iterator[tuple[int, int | None]]:
    """Serve in background threads, and give the HTTP and gRPC ports. Requests under way finish before it ends."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not token and not is_loopback(host):
        raise FlywheelError(
            f"{host} is not a loopback address, so senders must show a token. "
            f"Set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 32`."
        )
    _ = workspace.key  # a missing key stops the start, not every request
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port, "intake"))
        url_host, bound = place_of(listener)
        # The same after a restart, since a refusal may have been signed just before it.
        secret = workspace.key.derive(f"receiver {bound}")
        if not token:
            stack.enter_context(_sharing(secret, bound, is_temporary=not port))
        port = bound
        exports = Exports(workspace, stack.enter_context(workspace.open_spool()), token, secret)
        stack.enter_context(_tidying(exports))
        message = f"Receiving OTLP on http://{url_host}:{port}"
        if grpc_port is not None:
            from flywheel.intake.over_grpc import serving_grpc

            workers = stack.enter_context(ThreadPoolExecutor(_WORKERS))
            grpc_port = stack.enter_context(serving_grpc(exports, workers, url_host, grpc_port))
            message += f" and over gRPC on {url_host}:{grpc_port}"
        stack.enter_context(_serving_http(exports, listener))
        say(message)
        yield port, grpc_port


@contextmanager
def _sharing(secret: bytes, port: int, *, is_temporary: bool) -> Iterator[None]:
    """Leave the secret with which this user's SDK signs its refusals."""
    path = secret_path(port)
    try:
        write_atomically(path, secret)
    except OSError as error:
        say(
            f"{path} cannot be written ({error.strerror}), so refusals will count as anonymous. "
            f"Set {TOKEN_VARIABLE} for the receiver and its senders."
        )
        is_temporary = False
    try:
        yield
    finally:
        if is_temporary:
            path.unlink(missing_ok=True)


@contextmanager
def _serving_http(exports: Exports, listener: socket.socket) -> Iterator[None]:
    with ThreadPoolExecutor(_WORKERS) as workers:
        config = uvicorn.Config(
            build_app(exports, workers),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,  # exporters send every five seconds, and would race a shorter one
            timeout_graceful_shutdown=10,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _tidying(exports: Exports) -> Iterator[None]:
    def repeat(stop: threading.Event) -> None:
        while not stop.wait(_TIDY_SECONDS):
            exports.tidy()

    try:
        with in_background(repeat):
            yield
    finally:
        exports.tidy()
