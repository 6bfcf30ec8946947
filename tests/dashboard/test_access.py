import re
import socket
import subprocess
import time

import httpx
import pytest
from starlette.testclient import TestClient

from flywheel.dashboard.access import COOKIE, SESSION_SECONDS, TOKEN_VARIABLE, Token
from flywheel.dashboard.app import build_app
from flywheel.dashboard.navigation import all_pages
from flywheel.insights.live import Insights

SECRET = "a-token-of-some-length"


@pytest.fixture
def guarded(workspace):
    return TestClient(build_app(workspace, Token(SECRET)), "http://dashboard.test", follow_redirects=False)


def test_the_command_serves_keeps_secrets_out_of_its_log_and_stops_cleanly(spawn, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, SECRET)
    process = spawn("dashboard", "--port", 0, stderr=subprocess.PIPE, text=True)
    address = re.fullmatch(r"Dashboard: (http://127\.0\.0\.1:\d+)\n", process.stderr.readline())[1]
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        assert client.get("/healthz").json() == {"status": "ok"}
        assert client.get("/search?q=words").status_code == 401
        assert "flywheel_steps" in client.get("/metrics", headers={"Authorization": f"Bearer {SECRET}"}).text
    process.terminate()
    assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.parametrize(("token", "advice"), [("", "must show a token"), ("short", "under 16 characters")])
def test_off_loopback_it_does_not_start_without_a_sound_token(cli, monkeypatch, token, advice):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    outcome = cli("dashboard", "--host", "0.0.0.0", "--port", 0)
    assert (outcome.code, advice in outcome.err, TOKEN_VARIABLE in outcome.err) == (2, True, True)


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("dashboard", "--port", taken.getsockname()[1])
    assert (outcome.code, "`port` under [dashboard]" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8765", 200), ("127.0.0.1", 200), ("[::1]:80", 200), ("localhost.test", 403), ("[", 403), ("", 403)],
)
def test_without_a_token_only_loopback_names_are_answered(client, host, status):
    assert client.get("/", headers={"Host": host}).status_code == status


def test_with_a_token_every_page_needs_it_and_the_address_cannot_carry_it(guarded):
    for path in [*all_pages(), "/metrics"]:
        assert guarded.get(path, params={"token": SECRET}, headers={"Authorization": "Bearer no"}).status_code == 401
    assert guarded.get("/", headers={"Authorization": f"bearer {SECRET}"}).status_code == 200


def test_a_session_hides_the_token_and_ends(guarded, monkeypatch):
    cookie = guarded.post("/sign-in", data={"token": SECRET}).headers["set-cookie"]
    assert ("HttpOnly" in cookie, SECRET in cookie, "Secure" in cookie) == (True, False, False)
    assert guarded.get("/").status_code == 200
    later = time.time() + SESSION_SECONDS + 1
    headers = {"Cookie": cookie.partition(";")[0]}
    monkeypatch.setattr(time, "time", lambda: later)
    assert guarded.get("/", headers=headers).status_code == 401


@pytest.mark.parametrize(
    "cookie", ["", "x.y", "99999999999.00", Token("another-token-of-length").new_session()], ids=len
)
def test_a_cookie_that_this_token_did_not_make_is_refused(guarded, cookie):
    assert guarded.get("/", headers={"Cookie": f"{COOKIE}={cookie}"}).status_code == 401


def test_behind_https_the_cookie_is_secure_and_the_form_leads_only_to_our_pages(guarded):
    headers = {"X-Forwarded-Proto": "https"}
    response = guarded.post("/sign-in?next=//other.test/", data={"token": SECRET}, headers=headers)
    assert (response.headers["location"], "Secure" in response.headers["set-cookie"]) == ("/", True)
    assert guarded.post("/sign-in", data={"token": "x" * 20_000}).status_code == 413


def test_pages_allow_no_inline_code_and_are_not_cached(client):
    headers = client.get("/").headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert ("unsafe" in headers["content-security-policy"], headers["cache-control"]) == (False, "no-store")


def test_a_fault_is_told_without_its_message(client, monkeypatch, capsys):
    def fail(*_):
        raise KeyError("words from a trace")

    monkeypatch.setattr(Insights, "view", fail)
    response = client.get("/")
    log = capsys.readouterr().err
    assert (response.status_code, "KeyError" in log) == (500, True)
    assert "words from a trace" not in response.text + log
