"""A proxy on loopback that passes nothing on, and notes the first line of each request."""

import os
import socketserver
import threading
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def recording_proxy(*variables, scheme="http"):
    """Sets these variables to its address, and no other proxy variable. Gives the lines."""
    lines = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            lines.append(self.rfile.readline().decode().strip())
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        proxies = dict.fromkeys(variables, f"{scheme}://127.0.0.1:{server.server_address[1]}")
        try:
            with patch.dict(os.environ, kept | proxies, clear=True):
                yield lines
        finally:
            server.shutdown()
