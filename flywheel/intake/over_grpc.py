"""OTLP/gRPC. Requests stay bytes here, so that both transports share one decoder.

It needs no check of Host or Origin: it speaks only HTTP/2 without TLS, which no browser does.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from flywheel.core.errors import FlywheelError
from flywheel.intake.exports import RETRY_SECONDS, Cause, Exports, RefusalError, Signal

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


@contextmanager
def serving_grpc(exports: Exports, workers: Executor, host: str, port: int) -> Iterator[int]:
    """Gives the port. A call's message is read only once a worker is free, so the workers bound the memory."""
    options = [
        ("grpc.max_receive_message_length", exports.max_body_bytes),
        ("grpc.so_reuseport", 0),  # or another workspace's receiver could share the port, and get half the traffic
    ]
    handlers = [
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.stream_unary_rpc_method_handler(partial(_export, exports, signal))}
        )
        for signal, service in _SERVICES.items()
    ]
    server = grpc.server(workers, handlers, options=options)
    try:
        bound = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise FlywheelError(
            f"cannot listen for gRPC on {host}:{port}. "
            "Give another --grpc-port, or set `grpc_port` under [intake], or `grpc = false`."
        ) from None
    server.start()
    try:
        yield bound
    finally:
        server.stop(grace=10).wait()


def _export(exports: Exports, signal: Signal, messages: Iterator[bytes], context: Any) -> Any:
    try:
        exports.authenticate(dict(context.invocation_metadata()).get("authorization", ""))
        return exports.export(signal, _body(exports, messages)).SerializeToString()
    except RefusalError as refusal:
        exports.note(refusal)
        status = Status(code=refusal.cause.grpc_code, message=str(refusal))
        if refusal.cause.is_temporary:
            retry = RetryInfo(retry_delay={"seconds": RETRY_SECONDS})
            status.details.add().Pack(retry)
            # The specification puts the delay in the status's details. Python's exporter looks under its own name.
            trailers = {"grpc-status-details-bin": status, "google.rpc.retryinfo-bin": retry}
            context.set_trailing_metadata([(name, message.SerializeToString()) for name, message in trailers.items()])
        context.abort(_CODES[status.code], status.message)


def _body(exports: Exports, messages: Iterator[bytes]) -> bytes:
    """Read as a stream of one, because gRPC never calls a unary handler for a message that it finds too large."""
    with suppress(grpc.RpcError, StopIteration):
        return next(messages)
    raise RefusalError(
        Cause.TOO_LARGE,
        f"a gRPC message was over the limit of {exports.max_body_bytes:,} bytes, or its sender gave up. "
        "Send smaller batches, or raise intake.max_body_megabytes.",
    )
