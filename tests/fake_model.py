"""A model server on loopback that speaks OpenAI's and Anthropic's protocols, or takes webhooks."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(*calls, text=None, finish_reason="stop", usage=(100, 10)):
    """An OpenAI reply. A call is (name, arguments), with the arguments just as they go on the wire."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": "", "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments in calls
        ]
    reply = {"model": "fake-2030-01-01", "choices": [{"message": message, "finish_reason": finish_reason}]}
    return reply | ({"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {})


class FakeModel:
    """`answer` gets each request's JSON body, and returns a JSON body or a Response. Use it in a `with`."""

    def __init__(self, answer=lambda body: completion(text="Hello.")):
        self.answer = answer
        self.requests = []
        self.headers = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # the client timed out or was killed
            self.close_connection = True

    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(body)
        model.headers.append({"path": self.path} | {name.lower(): value for name, value in self.headers.items()})
        response = model.answer(body)
        if not isinstance(response, Response):
            response = Response(response)
        data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
