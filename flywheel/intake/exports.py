"""Answering an OTLP export request, whichever transport brought it."""

import hmac
import json
import threading
from collections import Counter
from enum import Enum
from typing import Any, Literal

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from flywheel.access.origins import is_cross_origin, names_loopback
from flywheel.access.signing import signature
from flywheel.core.errors import FlywheelError, UnavailableError, describe_safely
from flywheel.core.progress import say
from flywheel.intake.accepting import accept
from flywheel.intake.chunks import Contents
from flywheel.intake.sdk_counts import sdk_counts
from flywheel.spans.otlp_json import is_otlp, logs_from_json, spans_from_json
from flywheel.spans.otlp_protobuf import logs_from_protobuf, spans_from_protobuf
from flywheel.spans.records import MAX_NESTING
from flywheel.spans.rejects import Rejects
from flywheel.store.spool import Spool
from flywheel.workspace import Workspace

Signal = Literal["traces", "logs"]

RETRY_SECONDS = 5

# Exporters reach loopback by these too, and no web site can own one.
_OTHER_LOCAL_NAMES = ("0.0.0.0", "[::]", "host.docker.internal", "host.containers.internal")


class Cause(Enum):
    """Why a request is refused, with its HTTP status and its gRPC code."""

    MALFORMED = 400, 3
    UNAUTHENTICATED = 401, 16
    FOREIGN = 403, 7
    TOO_SLOW = 503, 4  # OTLP clients do not retry a 408
    TOO_LARGE = 413, 8
    UNSUPPORTED = 415, 12
    BUSY = 429, 14
    UNAVAILABLE = 503, 14

    def __init__(self, http_status: int, grpc_code: int) -> None:
        self.http_status, self.grpc_code = http_status, grpc_code

    @property
    def count_name(self) -> str:
        return f"requests_{self.name.lower()}"

    @property
    def is_temporary(self) -> bool:
        return self in (Cause.BUSY, Cause.TOO_SLOW, Cause.UNAVAILABLE)


class RefusalError(FlywheelError):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Exports:
    def __init__(self, workspace: Workspace, spool: Spool, token: str | None, secret: bytes) -> None:
        self._secret = secret
        self._workspace, self._spool, self._token = workspace, spool, token
        self.max_body_bytes = int(workspace.settings.intake.max_body_megabytes * 2**20)
        self._refusals: Counter[str] = Counter()
        self._latest: dict[Cause, str] = {}
        self._lock = threading.Lock()

    def authenticate(self, authorization: str) -> None:
        scheme, _, given = authorization.strip().partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self._token.encode())
        ):
            raise RefusalError(
                Cause.UNAUTHENTICATED,
                "the token is missing or wrong. Send the receiver's FLYWHEEL_TOKEN as `Authorization: Bearer TOKEN`.",
            )

    def check_origin(self, host: str, origin: str | None) -> None:
        """A token keeps web pages out by itself, so a proxy may pass on any name."""
        is_local = names_loopback(host) or host.rpartition(":")[0] in _OTHER_LOCAL_NAMES
        if not self._token and (not is_local or is_cross_origin(host, origin)):
            raise RefusalError(
                Cause.FOREIGN,
                "the request names another host, or comes from a web page. Send to 127.0.0.1 or localhost, "
                "or set FLYWHEEL_TOKEN for the receiver and its senders.",
            )

    def check_size(self, size: int) -> None:
        if size > self.max_body_bytes:
            raise RefusalError(
                Cause.TOO_LARGE,
                f"the body is over the limit of {self.max_body_bytes:,} bytes after decompression. "
                "Send smaller batches, or raise intake.max_body_megabytes.",
            )

    def export(self, signal: Signal, body: bytes, *, is_json: bool = False, signed: str = "") -> Message:
        """The reply to a request that is now synced to the spool."""
        is_trusted = bool(self._token) or (
            bool(signed) and hmac.compare_digest(signed.encode(), signature(self._secret, body).encode())
        )
        try:
            request = _decode(signal, body, is_json, rejects := Rejects())
            counts = sdk_counts(self._workspace.key, body, is_json) if signal == "traces" else None
            receipt = accept(
                self._workspace,
                self._spool,
                request,
                is_trusted=is_trusted,
                sdk_counts=counts,
                unreadable=rejects.count,
            )
        except (UnavailableError, OSError, MemoryError) as error:
            raise RefusalError(Cause.UNAVAILABLE, describe_safely(error)) from None
        except Exception as error:
            # Left to the server library, the error would be logged with its message, which may quote trace text.
            raise RefusalError(Cause.MALFORMED, describe_safely(error)) from None
        if receipt.rejected and not receipt.accepted:
            raise RefusalError(Cause.TOO_LARGE, receipt.problem)
        reply_type: Any = ExportTraceServiceResponse if signal == "traces" else ExportLogsServiceResponse
        rejected = "rejected_spans" if signal == "traces" else "rejected_log_records"
        count, problem = receipt.rejected + rejects.count, f"{rejects} {receipt.problem}".strip()
        partial = {rejected: count, "error_message": problem} if count else None
        reply: Message = reply_type(partial_success=partial)
        return reply

    def note(self, refusal: RefusalError) -> None:
        """Counted in memory, so that a flood of bad requests costs neither a sync nor a log line each."""
        with self._lock:
            self._refusals[refusal.cause.count_name] += 1
            self._latest[refusal.cause] = str(refusal)

    def tidy(self) -> None:
        """Tell and save the refusals since the last call, and expire what was kept for late spans."""
        with self._lock:
            refusals, latest, self._refusals, self._latest = self._refusals, self._latest, Counter(), {}
        for cause, message in latest.items():
            say(f"Requests refused: {refusals[cause.count_name]:,}. The last: {message}")
        try:
            with self._spool.transaction():
                self._spool.count(refusals)
            self._spool.expire()
        except (UnavailableError, OSError) as error:
            say(f"The spool cannot be written: {describe_safely(error)}")


def _decode(signal: Signal, body: bytes, is_json: bool, rejects: Rejects) -> Contents:
    if signal == "traces":
        spans = spans_from_json(_request(body, "Spans"), rejects) if is_json else spans_from_protobuf(body, rejects)
        return Contents(spans=spans)
    return Contents(
        logs=logs_from_json(_request(body, "Logs"), rejects) if is_json else logs_from_protobuf(body, rejects)
    )


def _request(body: bytes, kind: str) -> Any:
    request = _parse_json(body)
    # Unknown fields are ignored, but a 200 for another signal, or for protobuf's field names, would lose data silently.
    is_misnamed = isinstance(request, dict) and f"resource_{kind.lower()}" in request
    if (is_misnamed or is_otlp(request)) and f"resource{kind}" not in request:
        raise FlywheelError(f"the request has no resource{kind}. Check the path, and name fields in lowerCamelCase.")
    return request


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body.strip() or b"{}")
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg.lower()})"
    except ValueError:
        problem = "the body is not JSON in UTF-8"
    except RecursionError:
        problem = f"a value is nested deeper than the limit of {MAX_NESTING} levels"
    raise FlywheelError(f"{problem}. Check the exporter's protocol and compression.")
