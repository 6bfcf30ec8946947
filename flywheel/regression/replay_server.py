"""What an application under replay talks to, on loopback: turns, tool calls, MCP and OTLP. It keeps nothing on disk."""

import gzip
import hmac
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.json_values import Json, as_dict, as_name
from flywheel.core.messages import Call, Tool, ToolResult

Route = Callable[[str, bytes, bool], Any]  # from the path, the body and whether that is JSON, to the answer

ACCEPTED = object()  # an answer with no body

_MAX_BODY_BYTES = 64 * 2**20
_MCP_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")


@contextmanager
def serving(port: int, token: str, route: Route) -> Iterator[int]:
    """Serve in background threads, and give the port."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()):
                return self.send_error(401)
            is_json = "protobuf" not in self.headers.get("Content-Type", "")
            try:
                answer = route(self.path, self._body(), is_json)
            except (FlywheelError, ValueError, LookupError, TypeError, OSError, EOFError, RecursionError):
                return self.send_error(400)
            body = b"" if answer is ACCEPTED or not is_json else json.dumps(answer).encode()
            self.send_response(202 if answer is ACCEPTED else 200)
            self.send_header("Content-Type", "application/json" if is_json else "application/x-protobuf")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return None

        def do_GET(self) -> None:
            self.send_error(405)  # tells an MCP client that there is no stream of events

        def _body(self) -> bytes:
            body = bytearray()
            is_chunked = self.headers.get("Transfer-Encoding") == "chunked"  # as Node's exporter sends
            size = int(self.rfile.readline(64), 16) if is_chunked else int(self.headers.get("Content-Length", 0))
            while size:
                if not 0 < size <= _MAX_BODY_BYTES - len(body):
                    raise ValueError
                body += self.rfile.read(size)
                size = int(self.rfile.readline(2) + self.rfile.readline(64), 16) if is_chunked else 0
            return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else bytes(body)

        def log_message(self, *_: Any) -> None:
            """A request may hold trace text."""

    try:
        server = _Server(("127.0.0.1", port), Handler)
    except OSError as error:
        raise FlywheelError(f"The replay port {port} cannot be used: {error.strerror}. Choose another.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_: Any) -> None:
        """An application is ended in the middle of a request, once its case is decided."""


def answer_mcp(message: Json, tools: Sequence[Tool], run: Callable[[Call], ToolResult]) -> Any:
    """One message of MCP's Streamable HTTP transport, with no session and no stream."""
    if "id" not in message or "method" not in message:
        return ACCEPTED
    parameters, envelope = as_dict(message.get("params")), {"jsonrpc": "2.0", "id": message["id"]}
    result: Json = {}
    if message["method"] == "initialize":
        asked = parameters.get("protocolVersion")
        result["protocolVersion"] = asked if asked in _MCP_VERSIONS else _MCP_VERSIONS[0]
        result["capabilities"] = {"tools": {}}
        result["serverInfo"] = {"name": "flywheel", "version": version("trace-flywheel")}
    elif message["method"] == "tools/list":
        result["tools"] = [
            {"name": tool.name, "description": tool.description, "inputSchema": {"type": "object"} | tool.parameters}
            for tool in tools
        ]
    elif message["method"] == "tools/call":
        answer = run(Call.of(as_name(parameters.get("name")), parameters.get("arguments")))
        result = {"content": [{"type": "text", "text": answer.content}], "isError": answer.is_error}
    elif message["method"] != "ping":
        return envelope | {"error": {"code": -32601, "message": "Method not found"}}
    return envelope | {"result": result}
