"""OTLP/HTTP: protobuf or JSON, compressed or not, answered in the request's own encoding."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import zstandard
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from flywheel.access.signing import SIGNATURE_HEADER
from flywheel.intake.exports import RETRY_SECONDS, Cause, Exports, RefusalError, Signal

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_BODIES_IN_MEMORY = 8  # of the largest size
_BODY_SECONDS = 30


def _inflate(body: bytes, size: int) -> bytes:
    stream = zlib.decompressobj()
    plain = stream.decompress(body, size)
    if len(plain) < size and not stream.eof:
        raise EOFError
    return plain


def _unzstd(body: bytes, size: int) -> bytes:
    plain = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(size)
    if len(plain) < size:
        # The reader takes a cut frame for a whole one. Now that the size is known to be safe, this can tell.
        frame = zstandard.ZstdDecompressor().decompressobj()
        frame.decompress(body)
        if not frame.eof:
            raise EOFError
    return plain


# Each stops at the given size, however far the data would expand.
_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, _: body,
    "gzip": lambda body, size: gzip.GzipFile(fileobj=io.BytesIO(body)).read(size),
    "deflate": _inflate,
    "zstd": _unzstd,
}


class _Endpoint:
    def __init__(self, exports: Exports, workers: Executor) -> None:
        self._exports, self._workers = exports, workers
        self._bytes_held = 0

    async def handle(self, signal: Signal, request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        is_json = content_type == _JSON
        body = bytearray()
        try:
            self._exports.check_origin(request.headers.get("host", ""), request.headers.get("origin"))
            self._exports.authenticate(request.headers.get("authorization", ""))
            if content_type not in (_PROTOBUF, _JSON):
                raise RefusalError(Cause.UNSUPPORTED, f"the Content-Type must be {_PROTOBUF} or {_JSON}.")
            if encoding not in _DECOMPRESSORS:
                raise RefusalError(
                    Cause.UNSUPPORTED, f"the Content-Encoding must be one of {', '.join(_DECOMPRESSORS)}."
                )
            self._exports.check_size(int(request.headers.get("content-length", 0)))
            await self._read(request, body)
            work = partial(self._export, signal, body, encoding, is_json, request.headers.get(SIGNATURE_HEADER, ""))
            return _reply(await asyncio.get_running_loop().run_in_executor(self._workers, work), is_json)
        except RefusalError as refusal:
            self._exports.note(refusal)
            return _refuse(refusal, is_json)
        finally:
            self._bytes_held -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._bytes_held += len(chunk)
                    self._exports.check_size(len(body))
                    if self._bytes_held > _BODIES_IN_MEMORY * self._exports.max_body_bytes:
                        raise RefusalError(Cause.BUSY, "the receiver is busy. If this lasts, start another one.")
        except (TimeoutError, ClientDisconnect):
            raise RefusalError(
                Cause.TOO_SLOW, f"the body did not arrive whole within {_BODY_SECONDS} seconds. Send smaller batches."
            ) from None

    def _export(self, signal: Signal, body: bytearray, encoding: str, is_json: bool, signed: str) -> Message:
        try:
            plain = _DECOMPRESSORS[encoding](bytes(body), self._exports.max_body_bytes + 1)
        except (EOFError, OSError, zlib.error, zstandard.ZstdError):
            raise RefusalError(
                Cause.MALFORMED, f"the body is not whole {encoding} data. Check the Content-Encoding header."
            ) from None
        self._exports.check_size(len(plain))
        return self._exports.export(signal, plain, is_json=is_json, signed=signed)


def _reply(message: Message, is_json: bool, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    if is_json:
        return JSONResponse(json_format.MessageToDict(message), status, headers)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)


def _refuse(refusal: RefusalError, is_json: bool) -> Response:
    headers = {"Retry-After": str(RETRY_SECONDS)} if refusal.cause.is_temporary else {}
    if refusal.cause is Cause.UNAUTHENTICATED:
        headers["WWW-Authenticate"] = "Bearer"
    status = Status(code=refusal.cause.grpc_code, message=str(refusal))
    return _reply(status, is_json, refusal.cause.http_status, headers)


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


def build_app(exports: Exports, workers: Executor) -> Starlette:
    endpoint = _Endpoint(exports, workers)
    return Starlette(
        routes=[
            Route("/v1/traces", partial(endpoint.handle, "traces"), methods=["POST"]),
            Route("/v1/logs", partial(endpoint.handle, "logs"), methods=["POST"]),
            Route("/healthz", _health),
        ]
    )
