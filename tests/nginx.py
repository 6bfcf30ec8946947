"""Real nginx as a reverse proxy, with its default limits."""

import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.builders import free_port

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    {site}
}}
"""


@contextmanager
def nginx_before(upstream_port, directives=""):
    """Gives the URL of a proxy to a loopback port. It answers 413 to a body over 1 MB, unless `directives` say more."""
    port = free_port()
    location = f"location / {{ proxy_pass http://127.0.0.1:{upstream_port}; {directives} }}"
    with nginx_serving(f"server {{ listen 127.0.0.1:{port}; {location} }}"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def nginx_serving(site):
    """`site` is what a file in conf.d would hold."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    assert program, "nginx is missing; run `make nginx`"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(CONFIGURATION.format(site=site))
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
            try:
                while not Path(folder, "nginx.pid").exists():  # written once the port is open
                    assert server.poll() is None, "nginx did not start"
                    time.sleep(0.01)
                yield
            finally:
                server.terminate()
