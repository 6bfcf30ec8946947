"""One OTLP/HTTP request. It follows no redirect and uses no proxy, so traces and the token go only where told."""

import gzip
import http.client
import ipaddress
import ssl
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from flywheel.access import signing
from flywheel.core.errors import FlywheelError
from flywheel.sdk.encoding import Kind

_TIMEOUT_SECONDS = 10
_MAX_RETRY_AFTER_SECONDS = 300
_MAX_REPLY_BYTES = 65_536
_GZIP_LEVEL = 3
_RETRYABLE = (408, 429, 502, 503, 504)
_ADVICE = {
    401: "check the token",
    403: "check the token",
    404: "check the endpoint",
    413: "one span is too large even alone and compressed; raise the limit, such as nginx's client_max_body_size",
}


@dataclass(frozen=True, slots=True)
class Reply:
    problem: str = ""
    rejected: int = 0
    should_retry: bool = False
    retry_after: float | None = None
    is_too_large: bool = False


class Transport:
    def __init__(self, endpoint: str, token: str | None, *, allow_plain_http: bool) -> None:
        try:
            url = urlsplit(endpoint.strip())
            self._host, port = url.hostname or "", url.port
        except ValueError:
            self._host = ""
        if not self._host or url.scheme not in ("http", "https") or url.username:
            raise FlywheelError("the endpoint is not a plain http or https URL; give one like http://127.0.0.1:4318")
        self._is_local = _is_this_machine(self._host)
        if url.scheme == "http" and not self._is_local and not allow_plain_http:
            raise FlywheelError(
                f"the endpoint would send unscrubbed conversations to {self._host} in plain HTTP; use https, or on a "
                "network that you trust pass allow_plain_http=True or set FLYWHEEL_ALLOW_PLAIN_HTTP=true"
            )
        self._compresses = not self._is_local  # on one machine it only costs time, until a proxy objects
        self._connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        self._port: int = port or self._connect.default_port
        self._path = url.path.rstrip("/").removesuffix("/v1/traces")
        self._headers = {"Content-Type": "application/x-protobuf"}
        if token := (token or "").strip():
            if not token.isascii() or not token.isprintable():
                raise FlywheelError("the token has characters that an HTTP header cannot carry; use printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, body: bytes, count: int, kind: Kind) -> Reply:
        headers = self._headers | (self._signature(body) if kind is Kind.REFUSALS else {})
        if not self._compresses:
            reply = self._request(body, headers, count, is_log=kind is Kind.LOGS)
            if not reply.is_too_large:
                return reply
            self._compresses = True
        headers["Content-Encoding"] = "gzip"
        return self._request(gzip.compress(body, _GZIP_LEVEL), headers, count, is_log=kind is Kind.LOGS)

    def _signature(self, body: bytes) -> dict[str, str]:
        """The secret is read each time, since the receiver may have started or restarted after the application."""
        if self._is_local:
            with suppress(OSError, RuntimeError):  # no receiver of this user's, or no home folder
                return {signing.SIGNATURE_HEADER: signing.signature(signing.secret_path(self._port).read_bytes(), body)}
        return {}

    def _request(self, body: bytes, headers: dict[str, str], count: int, *, is_log: bool) -> Reply:
        place = f"{self._host}:{self._port}"
        try:
            with closing(self._connect(self._host, self._port, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.connect()
                # A proxy may answer 413 and hang up before it has read the body.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request("POST", f"{self._path}/v1/{'logs' if is_log else 'traces'}", body, headers)
                response = connection.getresponse()
                answer = response.read(_MAX_REPLY_BYTES)
        except (OSError, http.client.HTTPException) as error:
            return Reply(f"{place}: {getattr(error, 'strerror', None) or type(error).__name__}", should_retry=True)
        problem = f"{place} answered {response.status}"
        if response.status in _RETRYABLE:
            return Reply(problem, should_retry=True, retry_after=_seconds(response.getheader("Retry-After")))
        if response.status >= 300:
            advice = _ADVICE.get(response.status, "see its log")
            return Reply(f"{problem}: {advice}", rejected=count, is_too_large=response.status == 413)
        return Reply(f"{place} took only part of a request", rejected=min(_rejected(answer, is_log), count))


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _rejected(answer: bytes, is_log: bool) -> int:
    with suppress(DecodeError):
        if is_log:
            return max(int(ExportLogsServiceResponse.FromString(answer).partial_success.rejected_log_records), 0)
        return max(int(ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans), 0)
    return 0


def _seconds(retry_after: str | None) -> float | None:
    if retry_after is None:
        return None
    try:
        is_number = retry_after.strip().isdigit()
        seconds = float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0.05), _MAX_RETRY_AFTER_SECONDS)
