"""What the environment may add to a call: a proxy, or headers."""

import os
from contextlib import suppress
from urllib.request import proxy_bypass

import pytest
from flywheel.connectors.models.anthropic_messages import AnthropicModel
from flywheel.connectors.models.openai_compatible import OpenAIModel
from flywheel.connectors.webhook import URL_VARIABLE, WebhookAlert

from flywheel.access.proxies import exempt_loopback
from flywheel.core.errors import UnavailableError
from flywheel.regression.models import ProviderError, Request
from flywheel.settings.regression import Candidate
from tests.fake_model import FakeModel
from tests.recording_proxy import recording_proxy


def ask(model, url, **settings):
    request = Request(messages=[{"role": "user", "content": "Hello"}], tools=[], parameters={})
    with suppress(ProviderError):  # only where the request went matters
        model(Candidate(model="m", base_url=url, **settings)).complete(request)


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [
        *((name, "http") for name in ("HTTP_PROXY", "http_proxy", "Http_Proxy", "ALL_PROXY", "all_proxy")),
        ("ALL_PROXY", "socks5"),
        ("all_proxy", "socks"),
    ],
)
def test_a_proxy_gets_no_loopback_call(cli, variable, scheme):
    with FakeModel() as server, recording_proxy(variable, scheme=scheme) as proxied:
        os.environ[URL_VARIABLE] = server.url.replace("127.0.0.1", "localhost")
        assert cli("token", "prefect").code == 0  # any command
        assert WebhookAlert().send("Title", [])
        ask(OpenAIModel, server.url)
        ask(AnthropicModel, server.origin)
    assert (len(server.requests), proxied) == (3, [])


def test_remote_calls_still_go_through_it():
    with recording_proxy("HTTP_PROXY", "HTTPS_PROXY") as proxied:
        ask(OpenAIModel, "http://models.invalid/v1")
        os.environ[URL_VARIABLE] = "https://hooks.invalid/alert"
        with pytest.raises(UnavailableError):
            WebhookAlert().send("Title", [])
    assert [line.split()[1] for line in proxied] == ["http://models.invalid/v1/chat/completions", "hooks.invalid:443"]


def test_the_users_exemptions_stay_and_any_loopback_address_in_use_joins_them():
    with recording_proxy("HTTP_PROXY"):
        os.environ.update(No_Proxy="inner.invalid", PREFECT_API_URL="http://127.0.0.3:4200/api")
        exempt_loopback("http://127.0.0.2:8000/v1")
        hosts = ["inner.invalid", "127.0.0.2", "127.0.0.3", "::1:80", "outer.invalid"]
        assert [bool(proxy_bypass(host)) for host in hosts] == [True, True, True, True, False]
        os.environ["no_proxy"] = "*"
        exempt_loopback()
        assert proxy_bypass("outer.invalid")


@pytest.mark.parametrize(("model", "provider"), [(OpenAIModel, "OPENAI"), (AnthropicModel, "ANTHROPIC")])
def test_the_providers_headers_go_only_where_its_key_does(monkeypatch, model, provider):
    monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "X-Gateway-Key: private")
    monkeypatch.setenv(f"{provider}_API_KEY", "key")
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    with FakeModel() as server:
        ask(model, server.url)
        ask(model, server.url, api_key_env=f"{provider}_API_KEY")
    assert ["private" in headers.values() for headers in server.headers] == [False, True]
