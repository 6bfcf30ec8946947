"""Send a conversation from OpenTelemetry's JavaScript SDK over each transport, and check the steps that are stored.

It needs Node.js 20 or later, and installs the SDK with npm into a temporary folder.
Run: python benchmarks/javascript_client.py
"""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from flywheel import api
from flywheel.core.child_processes import is_healthy

FLYWHEEL = (sys.executable, "-m", "flywheel")
TRANSPORTS = {"http": "OTLP/JSON", "proto": "OTLP/protobuf", "grpc": "OTLP/gRPC"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def send(folder, transport, port, compression, token):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{token}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
    }
    command = ["node", "agent.mjs", transport, f"{transport}-{compression}"]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True).returncode == 0


def is_right(steps):
    if [len(step.calls) for step in steps] != [1, 0]:
        return False
    [call], request = steps[0].calls, steps[0].messages[0].shown_text
    return (
        (call.name, call.parsed_arguments(), call.result.is_error) == ("refund_order", {"order_id": "A-977"}, True)
        and "A-977 📦" in request
        and "ottoline" not in repr(steps)
        and steps[1].text == "The refund window has closed."
        and not any(step.gaps for step in steps)
    )


def run(folder):
    shutil.copytree(Path(__file__).with_name("javascript"), folder, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--ignore-scripts"], cwd=folder, check=True)
    token, http_port, grpc_port = secrets.token_hex(24), free_port(), free_port()
    os.environ.update(FLYWHEEL_HOME=f"{folder}/home", FLYWHEEL_KEY_FILE=f"{folder}/key", FLYWHEEL_TOKEN=token)
    workspace, seen, outcomes = api.open_workspace(), set(), []
    receive = [*FLYWHEEL, "receive", "--port", str(http_port), "--grpc-port", str(grpc_port)]
    with subprocess.Popen(receive) as receiver:
        try:
            while receiver.poll() is None and not is_healthy(f"http://127.0.0.1:{http_port}/healthz"):
                time.sleep(0.2)
            for transport, compression in itertools.product(TRANSPORTS, ("none", "gzip")):
                port = grpc_port if transport == "grpc" else http_port
                is_guarded = not send(folder, transport, port, compression, "wrong")
                is_sent = send(folder, transport, port, compression, token)
                subprocess.run([*FLYWHEEL, "ingest"], check=True, capture_output=True)
                steps = [step for step, _, _ in api.steps(workspace) if step.id not in seen]
                seen.update(step.id for step in steps)
                outcomes.append(is_guarded and is_sent and is_right(steps))
                outcome = "right" if outcomes[-1] else f"WRONG: {is_guarded=}, {is_sent=}, {steps}"
                print(f"{TRANSPORTS[transport]}, compression {compression}: {outcome}", flush=True)
        finally:
            receiver.terminate()
    return all(outcomes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not run(Path(temporary)))
