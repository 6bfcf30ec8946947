"""A loopback OTLP/HTTP server that keeps what it is sent, and answers as a test tells it to."""

import gzip
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

NOT_TRAFFIC = ("flywheel.counts", "flywheel.refusal")


def values_of(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


@dataclass
class Request:
    path: str
    headers: dict
    size: int
    at: float
    body: bytes


class Sink(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.raw_spans, self.logs, self.counts = [], [], [], {}
        self.trace_bodies = []
        self.script = []  # the next answers, as (status, headers, body)
        self.status = 200  # once the script has run out
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def spans(self):
        return [{"name": span.name, **values_of(span)} for span in self.raw_spans if span.name not in NOT_TRAFFIC]

    @property
    def refusals(self):
        return [span for span in self.raw_spans if span.name == "flywheel.refusal"]

    def column(self, key):
        return [span.get(key) for span in self.spans]

    def take(self, path, body):
        if path.endswith("/logs"):
            for group in ExportLogsServiceRequest.FromString(body).resource_logs:
                self.logs += [record for part in group.scope_logs for record in part.log_records]
            return
        self.trace_bodies.append(body)
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.raw_spans += [span for part in group.scope_spans for span in part.spans]
            if "flywheel.sdk.id" in (resource := values_of(group.resource)):
                self.counts[resource.pop("flywheel.sdk.id")] = resource


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sink, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        size, body = len(body), gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        sink.requests.append(Request(self.path, dict(self.headers), size, time.monotonic(), body))
        sink.answering.wait()
        status, headers, answer = sink.script.pop(0) if sink.script else (sink.status, {}, b"")
        if status == 200:
            sink.take(self.path, body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
