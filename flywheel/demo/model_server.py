"""Serves simulated models as an OpenAI-compatible endpoint on loopback, so that replay runs as it would for real."""

import json
import random
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from flywheel.access.origins import is_cross_origin, names_loopback
from flywheel.core.messages import parse_messages
from flywheel.demo.model import SimulatedModel


def rough_tokens(value: Any) -> int:
    return len(json.dumps(value)) // 4


@contextmanager
def serving_models(models: Iterable[SimulatedModel]) -> Iterator[str]:
    """Yields the base URL."""
    by_name = {model.name: model for model in models}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            host = self.headers.get("Host", "")
            if not names_loopback(host) or is_cross_origin(host, self.headers.get("Origin")):
                self.send_error(403)
                return
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            model = by_name[request["model"]]
            message = model.decide(parse_messages(request["messages"])).message
            time.sleep(model.delay(random.Random(len(str(request)))))
            reason = "tool_calls" if message.calls else "stop"
            reply = {
                "object": "chat.completion",
                "model": request["model"],
                "choices": [{"index": 0, "message": message.json, "finish_reason": reason}],
                "usage": {"prompt_tokens": rough_tokens(request), "completion_tokens": rough_tokens(message.json)},
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_: Any, **__: Any) -> None:
            """One line a request would bury the demo's own output."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
