"""Two Dask workers and a second receiver, each in a network namespace of its own, with one of each cut off midway.

    sudo python -m benchmarks.several_hosts DATA [--every 6]

A cut takes a link down and closes no connection, as when a cable is pulled. The namespaces share this machine's cores,
so it measures overhead and no speed-up. It needs iproute2, and models that an earlier run has converted.
"""

import argparse
import gzip
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks.dask_share import contents
from flywheel import api
from flywheel.core.child_processes import is_healthy

HOSTS = {"home": "10.77.0.1", "worker1": "10.77.0.2", "worker2": "10.77.0.3", "receiver": "10.77.0.4"}
PROGRAMS = Path(sys.executable).parent
REQUESTS = 300


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def network(prefix):
    """A bridge in the workspace's namespace, and a cable from it to each of the others."""
    with ExitStack() as made:
        for host in HOSTS:
            ip(f"netns add {prefix}-{host}")
            made.callback(ip, f"netns delete {prefix}-{host}")
            ip(f"-n {prefix}-{host} link set lo up")
        ip(f"-n {prefix}-home link add eth0 type bridge")
        for host, address in HOSTS.items():
            if host != "home":
                ip(f"-n {prefix}-home link add {host} type veth peer name eth0 netns {prefix}-{host}")
                ip(f"-n {prefix}-home link set {host} master eth0 up")
            ip(f"-n {prefix}-{host} address add {address}/24 dev eth0")
            ip(f"-n {prefix}-{host} link set eth0 up")
        yield


@contextmanager
def started(prefix, host, command, log, **variables):
    program, *arguments = command.split()
    inside = ["ip", "netns", "exec", f"{prefix}-{host}", PROGRAMS / program, *arguments]
    with log.open("a") as output, psutil.Popen(inside, env=os.environ | variables, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(is_ready, seconds=240):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline, "it did not come about in time"
        time.sleep(0.05)


def request(number):
    """One step. Three in a row share a conversation, which so reaches both receivers."""
    said = {"user": f"Where is order A-{number}?", "assistant": "It has shipped."}
    asked, answered = (json.dumps([{"role": r, "parts": [{"type": "text", "content": said[r]}]}]) for r in said)
    values = {"operation.name": "chat", "conversation.id": f"chat {number // 3}"}
    values |= {"input.messages": asked, "output.messages": answered}
    attributes = [{"key": f"gen_ai.{key}", "value": {"stringValue": value}} for key, value in values.items()]
    span = {"traceId": f"{number + 1:032x}", "spanId": f"{number + 1:016x}", "name": "chat", "attributes": attributes}
    span |= dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), str(time.time_ns()))
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def receivers(prefix, folder):
    """A sender takes them in turn, and sends to the first again what the second did not confirm."""
    variables = {"FLYWHEEL_HOME": str(folder / "received"), "FLYWHEEL_TOKEN": secrets.token_hex(24)}
    headers, times = {"authorization": f"Bearer {variables['FLYWHEEL_TOKEN']}"}, {"home": [], "receiver": []}
    with ExitStack() as running, httpx.Client(headers=headers, timeout=5, trust_env=False) as client:
        for host in times:
            command = f"flywheel receive --host {HOSTS[host]} --port 4318"
            running.enter_context(started(prefix, host, command, folder / "log", **variables))
            wait_until(lambda host=host: is_healthy(f"http://{HOSTS[host]}:4318/healthz"))

        def send(host, number):
            body, start = request(number), time.perf_counter()
            client.post(f"http://{HOSTS[host]}:4318/v1/traces", json=body).raise_for_status()
            times[host].append(time.perf_counter() - start)

        resent, cut = 0, range(REQUESTS // 2, REQUESTS // 2 + 2)
        for number in range(REQUESTS):
            if number in (cut.start, cut.stop):
                ip(f"link set receiver {'down' if number in cut else 'up'}")
            try:
                send(list(times)[number % 2], number)
            except httpx.TransportError:
                send("home", number)
                resent += 1
    subprocess.run([PROGRAMS / "flywheel", "ingest"], env=os.environ | variables, check=True)
    stored = len(list(api.steps(api.open_workspace(folder / "received"))))
    near, far = (1000 * statistics.median(each) for each in times.values())
    print(f"A request takes {near:.1f} ms at the first receiver and {far:.1f} ms at the second, at the median.")
    print(f"Sent: {REQUESTS}. Sent again after the cut: {resent}. Stored: {stored}.", flush=True)
    return stored == REQUESTS and resent > 0


def stages(home, rows, meanwhile=lambda: None):
    """The seconds that ingest and label take."""
    seconds = []
    for stage in (["ingest", rows], ["label"]):
        start, environment = time.perf_counter(), os.environ | {"FLYWHEEL_HOME": str(home)}
        with subprocess.Popen([PROGRAMS / "flywheel", *stage], env=environment) as process:
            if not seconds:
                meanwhile()
        assert process.returncode == 0, f"{stage[0]} failed"
        seconds.append(time.perf_counter() - start)
    return "ingest {:.1f} s, label {:.1f} s".format(*seconds)


def on_cluster(prefix, folder, name, is_cut):
    """The workers are new, and see neither the workspace's key nor its models."""
    certificate, key, log = folder / "secrets/dask.crt", folder / "secrets/dask.key", folder / f"{name}.log"
    address = f"tls://{HOSTS['home']}:8786"
    options = f"--tls-ca-file {certificate} --tls-cert {certificate} --tls-key {key} --no-dashboard"
    options += " --dashboard-address 127.0.0.1:0"
    settings = {"address": address, "tls_ca_file": certificate, "tls_cert": certificate, "tls_key": key}
    lines = [f"{setting} = {json.dumps(str(value))}" for setting, value in settings.items()]
    api.open_workspace(folder / name).settings_path.write_text("\n".join(["[dask]", *lines]))
    with ExitStack() as running:
        running.enter_context(started(prefix, "home", f"dask scheduler --host {address} {options}", log))
        for host in ("worker1", "worker2"):
            disk = folder / f"{name}-{host}"
            variables = dict.fromkeys(("FLYWHEEL_CACHE", "FLYWHEEL_HOME", "FLYWHEEL_KEY_FILE", "HF_HOME"), str(disk))
            command = f"dask worker {address} --nthreads 1 --no-nanny --memory-limit 0 {options}"
            worker = running.enter_context(started(prefix, host, command, log, **variables))
        wait_until(lambda: log.read_text().count("Registered to") == 2)

        def cut_at_work():
            wait_until(lambda: list(disk.glob("received-models/*/*.onnx")))
            idle = sum(worker.cpu_times()[:2])
            wait_until(lambda: sum(worker.cpu_times()[:2]) > idle + 2)
            ip("link set worker2 down")

        before = psutil.net_io_counters(pernic=True)["eth0"].bytes_sent
        seconds = stages(folder / name, folder / "rows.jsonl", *[cut_at_work] * is_cut)
        return f"{seconds}, {(psutil.net_io_counters(pernic=True)['eth0'].bytes_sent - before) / 1e6:.0f} MB sent"


def workers(prefix, folder, data, every):
    with gzip.open(data / "traces" / "episodes.jsonl.gz") as file:
        (folder / "rows.jsonl").write_bytes(b"".join(list(file)[::every]))
    script = shutil.copy(Path(__file__).parents[1] / "deploy" / "make-secrets.sh", folder)
    subprocess.run(["sh", script], check=True, capture_output=True)
    print(f"One host: {stages(folder / 'alone', folder / 'rows.jsonl')}", flush=True)
    print(f"Two workers: {on_cluster(prefix, folder, 'spread', False)}", flush=True)
    print(f"Two workers, one cut off: {on_cluster(prefix, folder, 'cut', True)}", flush=True)
    alone, spread, cut = (contents(folder / name) for name in ("alone", "spread", "cut"))
    print(f"Steps: {len(alone[0]):,}. The stores are {'equal' if alone == spread == cut else 'NOT equal'}.")
    return alone == spread == cut


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds traces/episodes.jsonl.gz")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth conversation")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        with network(prefix := f"flywheel{os.getpid()}"):
            again = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--inside", prefix]
            return subprocess.run(["ip", "netns", "exec", f"{prefix}-home", *again]).returncode
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FLYWHEEL_KEY_FILE"] = f"{scratch}/key"
        received = receivers(options.inside, Path(scratch))
        return not (workers(options.inside, Path(scratch), options.data, options.every) and received)


if __name__ == "__main__":
    sys.exit(main())
