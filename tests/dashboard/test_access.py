import re
import socket
import subprocess
import time

import httpx
import pytest
from starlette.testclient import TestClient

from flywheel.access.logins import sign_in_link
from flywheel.dashboard.access import SESSION_SECONDS, TOKEN_VARIABLE, Token
from flywheel.dashboard.app import build_app
from flywheel.dashboard.navigation import PAGES
from flywheel.insights.live import Insights
from tests.dashboard.owner import OWNERS_TOKEN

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
def test_without_a_shared_token_only_loopback_names_are_answered(client, host, status):
    assert client.get("/", headers={"Host": host}).status_code == status


def test_with_a_token_every_page_needs_it_and_the_address_cannot_carry_it(guarded):
    for path in [*PAGES, "/metrics"]:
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


@pytest.mark.parametrize("cookie", ["", "x.y", "99999999999.00", "9" * 5000 + ".00"], ids=len)
def test_a_cookie_that_this_token_did_not_make_is_refused(guarded, cookie):
    assert guarded.get("/", headers={"Cookie": f"{Token(SECRET).cookie}={cookie}"}).status_code == 401


def printed_link(spawn):
    process = spawn("dashboard", "--port", 0, stderr=subprocess.PIPE, text=True)
    return process.stderr.readline().split()[-1]


def test_by_default_only_the_printed_address_or_the_token_lets_anyone_in(spawn, cli):
    link = printed_link(spawn)
    token = cli("token", "dashboard").out.strip()
    assert token not in link
    with httpx.Client(base_url=link.partition("/?")[0], timeout=60, trust_env=False) as client:
        assert {client.get(path).status_code for path in [*PAGES, "/metrics", "/?login=", "/?login=0"]} == {401}
        assert "flywheel_steps" in client.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
        page = client.get(link, follow_redirects=True)
        assert (page.status_code, page.url.query) == (200, b"")
        assert client.get("/health").status_code == 200


def test_a_workspace_without_its_key_still_has_a_dashboard_for_its_owner(workspace, spawn, monkeypatch, tmp_path):
    assert workspace.key
    monkeypatch.setenv("FLYWHEEL_KEY_FILE", str(tmp_path / "lost.key"))
    link = printed_link(spawn)
    with httpx.Client(timeout=60, trust_env=False, follow_redirects=True) as client:
        assert client.get(link.partition("?")[0]).status_code == 401
        assert client.get(link).status_code == 200


def test_the_link_and_the_cookie_are_of_no_use_to_another_user(workspace, monkeypatch):
    browser = TestClient(build_app(workspace, OWNERS_TOKEN), "http://localhost")
    link = sign_in_link("", OWNERS_TOKEN.secret)
    assert browser.get(link).status_code == 200
    for module in ("access.peers", "dashboard.access"):
        monkeypatch.setattr(f"flywheel.{module}.peer_user", lambda scope: 54321)
    assert (browser.get("/").status_code, browser.get(link).status_code) == (401, 401)


def test_two_dashboards_on_one_host_keep_their_own_sessions(workspace):
    tokens = [OWNERS_TOKEN, Token("the-token-of-another-workspace", is_shared=False)]
    first, second = (TestClient(build_app(workspace, token), "http://localhost") for token in tokens)
    first.get(sign_in_link("", tokens[0].secret))
    second.cookies = first.cookies
    assert second.get("/").status_code == 401
    assert second.get(sign_in_link("", tokens[1].secret)).status_code == 200
    first.cookies = second.cookies
    assert first.get("/").status_code == 200


@pytest.mark.parametrize("origin", ["http://other.test", "http://localhost:9999", "null"])
def test_another_sites_page_is_refused_even_when_signed_in(client, guarded, origin):
    assert client.get("/", headers={"Origin": origin}).status_code == 403
    assert guarded.post("/sign-in", data={"token": SECRET}, headers={"Origin": origin}).status_code == 403


def test_the_form_works_behind_a_proxy_that_rewrites_host(guarded):
    headers = {"Origin": "https://flywheel.example.com", "Sec-Fetch-Site": "same-origin"}
    assert guarded.post("/sign-in", data={"token": SECRET}, headers=headers).status_code == 303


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
