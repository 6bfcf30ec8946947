"""Posting to a provider: its address, key and headers, and the errors that a request can end in."""

import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from flywheel.access.proxies import exempt_loopback
from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.json_text import parse
from flywheel.core.json_values import Json
from flywheel.models.llm import ModelSettings, ProviderError, rejected_call
from flywheel.records import Usage
from flywheel.regression.cases import encode_quickly

from .deadline import finished_within

_NO_KEY = "no-key-needed"
_TRANSIENT = (408, 409, 425, 429)
_FATAL = (401, 402, 403, 404)
_KEPT_CHARACTERS = 2000
_SHORTEST_SECRET = 8
_SHORTEST_REAL_KEY = 16  # a placeholder such as "EMPTY" may be a word of a reply
_ACCOUNT_HEADERS = {"ORG_ID": "OpenAI-Organization", "PROJECT_ID": "OpenAI-Project"}


class Endpoint:
    """One URL of a provider, whose variables start with `prefix`. `auth` gives the headers for a key."""

    def __init__(
        self, settings: ModelSettings, prefix: str, default_url: str, path: str, auth: Callable[[str], dict[str, str]]
    ) -> None:
        exempt_loopback(settings.server_url)
        try:
            url = httpx.URL(settings.server_url or default_url)
        except httpx.InvalidURL:
            raise FlywheelError(f"The model {settings.model} has no valid URL. Check its base_url.") from None
        self._url = url.copy_with(path=url.path.rstrip("/") + path)
        self._key = _api_key(settings, f"{prefix}_API_KEY")
        self._headers = httpx.Headers({"content-type": "application/json", **auth(self._key)})
        self._secrets = [self._key]
        # These often hold a gateway's credentials, so they go only where the usual key does.
        if not settings.base_url or settings.api_key_env == f"{prefix}_API_KEY":
            self._headers.update(custom := _headers_from_environment(prefix))
            self._secrets += [
                word for value in custom.values() for word in value.split() if len(word) >= _SHORTEST_SECRET
            ]
        self._timeout = settings.timeout_seconds
        self._tls = httpx.create_ssl_context()
        self._tls.load_default_certs()  # a company's own authority is in the system's store
        self._clients: dict[int, httpx.Client] = {}

    def post(self, body: Json) -> Json:
        """The reply's body, or that of an error which `rejected_call` reads."""
        response = self._send(encode_quickly(body))
        status, text = response.status_code, response.content.decode(errors="replace")
        reply = parse(_without(text, [self._key]) if len(self._key) >= _SHORTEST_REAL_KEY else text)
        # A few levels are left for the line of the run's file that holds it.
        is_usable = isinstance(reply, dict) and not nesting_exceeds(reply, MAX_NESTING - 5)
        if is_usable and rejected_call(reply):
            error = {name: reply["error"].get(name) for name in ("message", "failed_generation")}
            kept = {name: self._redacted(value) for name, value in error.items() if isinstance(value, str)}
            return {"error": {"code": reply["error"]["code"], **kept}}
        if not response.is_success:
            raise ProviderError(
                f"HTTP {status}{_code(reply)}",
                is_transient=status in _TRANSIENT or status >= 500,
                is_fatal=status in _FATAL,
                retry_after=_retry_after(response.headers.get("retry-after")),
                raw=None if status == 401 else self._redacted(text),  # a 401 may quote part of the key
            )
        if not isinstance(reply, dict) or not is_usable:
            raise ProviderError(
                "HTTP 200 with a body that is not usable JSON", is_transient=True, raw=self._redacted(text)
            )
        if reply.get("error"):
            raise ProviderError(f"HTTP 200 with an error{_code(reply)}", is_transient=True, raw=self._redacted(text))
        return reply

    def _send(self, content: bytes) -> httpx.Response:
        # One client for each thread, since a shared pool scans all its connections on every request.
        if (thread := threading.get_ident()) not in self._clients:
            self._clients[thread] = httpx.Client(
                headers=self._headers,
                timeout=self._timeout,
                verify=self._tls,
                follow_redirects=True,
                event_hooks={"request": [self._refuse_other_servers]},
            )
        client = self._clients[thread]
        try:
            # httpx times each read by itself, so a server that drips bytes would never time out.
            outcome = finished_within(self._timeout, lambda: client.post(self._url, content=content))
        except ProviderError:
            self._clients.pop(thread).close()  # hangs up on the request
            raise
        try:
            return outcome.result()
        except httpx.TimeoutException:
            raise ProviderError("a timeout", is_transient=True) from None
        except httpx.HTTPError:
            raise ProviderError("no connection", is_transient=True) from None

    def _refuse_other_servers(self, request: httpx.Request) -> None:
        """A redirect would take along the conversation, and every header but Authorization."""
        url, own = request.url, self._url
        if (url.host, url.port) != (own.host, own.port) or url.scheme not in (own.scheme, "https"):
            raise ProviderError(
                "a redirect to another server. If you trust that one, make it the base_url", is_fatal=True
            )

    def unreadable(self, what: str, body: Json) -> ProviderError:
        return ProviderError(f"HTTP 200 with {what}", is_transient=True, raw=self._redacted(json.dumps(body)))

    def _redacted(self, text: str) -> str:
        return _without(text, self._secrets)[:_KEPT_CHARACTERS]

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


def _api_key(settings: ModelSettings, usual_variable: str) -> str:
    """A base_url never gets the provider's key unless the settings name its variable."""
    variable = settings.api_key_env or (None if settings.base_url else usual_variable)
    if variable is None:
        return _NO_KEY
    if not (key := os.environ.get(variable, "").strip()):
        raise FlywheelError(f"The model {settings.model} needs a key. Put it in the environment variable {variable}.")
    return key


def _headers_from_environment(prefix: str) -> dict[str, str]:
    """The same variables as the provider's own client reads."""
    headers = {name: value for end, name in _ACCOUNT_HEADERS.items() if (value := os.environ.get(f"{prefix}_{end}"))}
    lines = (line.partition(":") for line in os.environ.get(f"{prefix}_CUSTOM_HEADERS", "").splitlines())
    return headers | {name.strip(): value.strip() for name, colon, value in lines if colon}


def _without(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[key]").replace(secret.replace("/", "\\/"), "[key]")  # JSON may escape a slash
    return text


def usage_of(body: Json, input_fields: Sequence[str], output_field: str) -> Usage | None:
    tokens = _token_count(body.get("usage"), input_fields), _token_count(body.get("usage"), [output_field])
    return Usage(*tokens) if any(tokens) else None


def _token_count(usage: Any, names: Sequence[str]) -> int | None:
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    known = [count for count in counts if isinstance(count, int)]
    return sum(known) if known else None


def _code(body: Any) -> str:
    """The error's code and parameter. Its message may quote the request, so that stays out of logs."""
    if isinstance(body, list) and body:  # as Gemini sends it
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return ""
    code = error["code"] if isinstance(error.get("code"), str) else error.get("type") or error.get("status")
    words = [
        word
        for word in (code, error.get("param"))
        if isinstance(word, str) and re.fullmatch("[a-z_]{1,40}|[A-Z_]{1,40}", word)
    ]
    return f" ({', '.join(words)})" if words else ""


def _retry_after(header: str | None) -> float | None:
    if not header:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError):
        return None
