"""The files in deploy/ stay in step with the command line, the settings and each other."""

import re
import shlex
import tomllib

import pytest
import yaml

from flywheel.cli import build_parser
from flywheel.core.telemetry import TELEMETRY_OFF
from flywheel.settings.file import Settings, read_settings
from tests.distributed.stack import DEPLOY, IMAGE_ENVIRONMENT, SERVICES, make_secrets

PROJECT = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())


@pytest.mark.parametrize(("name", "section"), [("receiver", "intake"), ("dashboard", "dashboard")])
def test_a_command_listens_on_the_usual_port_which_is_published_and_checked(name, section):
    service = SERVICES[name]
    port = build_parser().parse_args(shlex.split(service["command"])[1:]).port
    assert port == getattr(Settings(), section).port
    assert f"127.0.0.1:{port}:{port}" in service["ports"]
    assert service["healthcheck"]["test"][-1] == f"http://127.0.0.1:{port}/healthz"


@pytest.mark.parametrize("name", SERVICES)
def test_every_service_is_pinned_checked_and_on_loopback(name):
    service = SERVICES[name]
    assert re.search(r":v?\d+\.\d+", service["image"]) and service["healthcheck"]["test"]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    for variable, value in service.get("environment", {}).items():
        if re.search("PASSWORD|TOKEN|KEY|AUTH", variable) or "@" in value:
            assert re.search(r"\$\{\w+:\?", value), variable


def test_the_script_makes_each_required_secret_once_and_keeps_yours(tmp_path):
    (tmp_path / ".env").write_text("FLYWHEEL_TOKEN=mine")
    first = make_secrets(tmp_path)
    key = (tmp_path / "secrets" / "flywheel.key").read_text()
    assert set(first) == set(re.findall(r"\$\{(\w+):\?", (DEPLOY / "compose.yaml").read_text()))
    assert first["FLYWHEEL_TOKEN"] == "mine" and len(set(first.values())) == len(first)
    assert (make_secrets(tmp_path), (tmp_path / "secrets" / "flywheel.key").read_text()) == (first, key)
    assert (tmp_path / "secrets").stat().st_mode & 0o077 == 0


def test_the_image_is_not_root_sends_no_telemetry_and_has_every_package():
    assert re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]
    assert {name: value for name, value in TELEMETRY_OFF.items() if value}.items() <= IMAGE_ENVIRONMENT.items()
    assert SERVICES["receiver"]["image"] == f"{PROJECT['project']['name']}:{PROJECT['project']['version']}"
    copied = set(re.findall(r"^!(.+)", (DEPLOY.parent / ".dockerignore").read_text(), re.MULTILINE))
    assert {*PROJECT["tool"]["setuptools"]["package-dir"].values(), PROJECT["project"]["readme"]} <= copied


def test_the_key_is_in_no_volume_and_dask_mounts_neither():
    assert IMAGE_ENVIRONMENT["FLYWHEEL_KEY_FILE"] == "/run/secrets/flywheel.key"
    for name, service in SERVICES.items():
        has_workspace = "workspace:/workspace" in service.get("volumes", ())
        assert has_workspace == ("flywheel.key" in service.get("secrets", ()))
        assert has_workspace == (name in ("receiver", "dashboard", "prefect-worker"))


def test_the_settings_are_valid_and_the_collectors_batches_fit_the_receiver():
    settings = read_settings(DEPLOY / "flywheel.toml")
    collector = yaml.safe_load((DEPLOY / "collector.yaml").read_text())
    [(name, exporter)] = collector["exporters"].items()
    assert exporter["sending_queue"]["batch"]["max_size"] < settings.intake.max_body_megabytes * 2**20
    assert [collector["service"]["pipelines"][signal]["exporters"] for signal in ("traces", "logs")] == [[name]] * 2
    for protocol in collector["receivers"]["otlp"]["protocols"].values():
        assert [protocol["auth"]["authenticator"]] == collector["service"]["extensions"] == [*collector["extensions"]]
