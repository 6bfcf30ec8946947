"""The compose file's services as processes on loopback, with its commands, variables, secrets and health checks."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
IMAGE_ENVIRONMENT = dict(re.findall(r"(\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text().rpartition("\nENV ")[2]))


def quiet_ports():
    """Free ones below those that the kernel hands out, so that no other test takes one while a service starts."""
    for port in range(20_000 + os.getpid() % 100 * 100, 32_768):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        yield port


def make_secrets(folder):
    subprocess.run(["sh", shutil.copy(DEPLOY / "make-secrets.sh", folder)], check=True, capture_output=True)
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())


@dataclass
class Service:
    process: subprocess.Popen
    folder: Path  # its disk, with its log
    health_url: str

    def is_healthy(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return httpx.get(self.health_url, trust_env=False, verify=False, timeout=60).is_success
        except httpx.TransportError:
            return False


class Stack:
    def __init__(self, folder):
        self.folder, self.variables = folder, make_secrets(folder)
        self.ports = defaultdict(quiet_ports().__next__)
        self.started = []

    def localised(self, text):
        text = re.sub(r"(?<![\w-])\d{4}\b", lambda port: str(self.ports[int(port[0])]), text)
        text = re.sub(r"0\.0\.0\.0|prefect-server|dask-scheduler|(?<=//)argilla(?=:\d)", "127.0.0.1", text)
        text = re.sub(r"(?<![\w/])(/run(?=/secrets)|(?=/workspace|/prefect))", str(self.folder), text)
        return re.sub(r"\$\{(\w+):[?-]([^}]*)}", lambda found: self.variables.get(found[1], found[2]), text)

    def environment(self, name):
        variables = IMAGE_ENVIRONMENT | SERVICES[name].get("environment", {})
        return {key: self.localised(value) for key, value in variables.items() if not value.startswith("/cache")}

    def start(self, name, *options, **variables):
        """It has a disk of its own, and sees the models that this machine has only if it mounts the cache."""
        service, folder = SERVICES[name], self.folder / f"{name}-{len(self.started)}"
        folder.mkdir()
        self.ports.pop(8787, None)  # each container has its own
        environment = os.environ | {"TMPDIR": str(folder), "PREFECT_HOME": str(folder)} | self.environment(name)
        if "cache:/cache" not in service.get("volumes", ()):
            environment |= dict.fromkeys(["FLYWHEEL_CACHE", "HF_HOME", "FLYWHEEL_HOME"], str(folder / "cache"))
            environment |= {"FLYWHEEL_KEY_FILE": str(folder / "no-key"), "HF_HUB_OFFLINE": "1"}
        program, *arguments = shlex.split(self.localised(service["command"]))
        if name == "dask-worker":
            arguments += ["--host", "127.0.0.1"]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [Path(sys.executable).with_name(program), *arguments, *options],
                env=environment | variables,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.started.append(Service(process, folder, self.localised(service["healthcheck"]["test"][-1])))
        return self.started[-1]

    def settings(self):
        """deploy/flywheel.toml, with its cluster turned on. More keys of [dask] may follow."""
        return self.localised((DEPLOY / "flywheel.toml").read_text().replace("# address", "address"))

    def close(self):
        for service in reversed(self.started):
            service.process.terminate()
            try:
                service.process.wait(60)
            finally:
                service.process.kill()
