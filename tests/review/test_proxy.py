"""The local Argilla behind real nginx, set up by deploy/nginx-argilla.conf."""

import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from flywheel.core.errors import FlywheelError
from flywheel.review.reviewer import open_reviewer
from flywheel.review.sync import pull, push
from flywheel.server.serve import describe_login
from flywheel.workspace import Workspace
from tests.argilla_server import PUBLIC_HOST, shared_server
from tests.builders import configured, free_port, step
from tests.nginx import nginx_serving
from tests.review.support import dataset_id, drawn, shown, standing

RECIPE = Path(__file__).parents[2] / "deploy" / "nginx-argilla.conf"


@contextmanager
def recipe_before(url, folder, port):
    """Only the ports and the certificate's folder differ from the shipped file."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem"
    command = f"openssl req -x509 {key} -out fullchain.pem -subj /CN=review"
    subprocess.run([*command.split(), "-addext", f"subjectAltName=DNS:{PUBLIC_HOST}"], cwd=folder, check=True)
    site = RECIPE.read_text().replace("listen 443", f"listen 127.0.0.1:{port}").replace("/etc/ssl/review", str(folder))
    with nginx_serving(site.replace("http://127.0.0.1:6900", url)):
        yield


@pytest.fixture
def remote(argilla, tmp_path):
    """A client that sends what a browser sends to the public name, over a checked TLS connection to loopback."""
    port = free_port()
    with (
        recipe_before(argilla.url, tmp_path, port),
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers={"Host": f"{PUBLIC_HOST}:{port}", "Origin": f"https://{PUBLIC_HOST}:{port}"},
            verify=ssl.create_default_context(cafile=tmp_path / "fullchain.pem"),
            event_hooks={"request": [lambda request: request.extensions.update(sni_hostname=PUBLIC_HOST)]},
            trust_env=False,
        ) as client,
    ):
        yield client


def test_an_annotator_signs_in_and_answers_through_the_proxy(workspace, argilla, remote):
    workspace = drawn(workspace, [step("a")])
    push(workspace)
    login = open_reviewer(workspace).add_annotator("remote")
    token = remote.post("/api/v1/token", data={"username": login.user, "password": login.password}).json()
    remote.headers["Authorization"] = f"Bearer {token['access_token']}"

    page = remote.get(f"/dataset/{dataset_id(argilla)}/annotation-mode")
    assert (page.status_code, page.headers["content-encoding"]) == (200, "gzip")
    assert page.headers["content-security-policy"].startswith("default-src 'self'")
    assert remote.get("/api/v1/me/").headers["location"] == f"{remote.headers['Origin']}/api/v1/me"
    answer = {"status": "submitted", "values": {"verdict": {"value": "ok"}}}
    assert remote.post(f"/api/v1/records/{shown(argilla)['a']['id']}/responses", json=answer).is_success
    pull(workspace)
    assert standing(workspace)["a"].author == "remote"


def test_the_proxy_lets_in_no_other_name_no_other_page_and_nobody_without_a_login(remote):
    for foreign in ({"Host": f"{PUBLIC_HOST}.test"}, {"Origin": "https://other.test"}):
        refused = remote.get("/api/v1/version", headers=foreign)
        assert (refused.status_code, "public_url" in refused.text) == (403, True)
    assert remote.get("/api/v1/me/datasets").status_code == 401
    assert 429 in {remote.post("/api/v1/token").status_code for _ in range(20)}


def test_links_and_logins_name_the_public_address():
    reviewer, public = open_reviewer(Workspace(shared_server().folder.parent)), f"https://{PUBLIC_HOST}"
    assert reviewer.login().url == reviewer.add_annotator("remote").url == public
    assert reviewer.link("d", "a", False).startswith(f"{public}/dataset/d/")
    assert describe_login(reviewer).startswith(f"Review: {public}  user owner")


def test_a_server_that_is_down_has_no_link(workspace):
    workspace = configured(workspace, "[review]\npublic_url = 'https://Bücher.example:443/'")
    assert workspace.settings.review.public_url == "https://xn--bcher-kva.example"
    assert open_reviewer(workspace).link("d", "a", False) is None


@pytest.mark.parametrize("url", ["http://a.test", "a.test", "https://a.test/argilla", "https://ana:secret@a.test"])
def test_an_address_that_cannot_work_or_is_not_safe_is_refused(workspace, url):
    with pytest.raises(FlywheelError, match=r"public_url.*write it as https://"):
        configured(workspace, f"[review]\npublic_url = '{url}'").settings  # noqa: B018
