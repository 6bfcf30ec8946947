"""What the official clients share: keys, one request, and the errors it can end in."""

import json
import os
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from types import ModuleType
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.files import MAX_NESTING, nesting_exceeds
from flywheel.core.json_text import parse
from flywheel.regression.cases import encode_quickly
from flywheel.regression.models import ProviderError
from flywheel.settings.regression import Candidate

_NO_KEY = "no-key-needed"
_TRANSIENT = (408, 409, 425, 429)
_FATAL = (401, 402, 403, 404)
_KEPT_CHARACTERS = 2000


def api_key(candidate: Candidate, usual_variable: str) -> str:
    """Another server never gets the provider's key unless the candidate names its variable."""
    variable = candidate.api_key_env or (None if candidate.base_url else usual_variable)
    if variable is None:
        return _NO_KEY
    if not (key := os.environ.get(variable, "").strip()):
        raise FlywheelError(f"The model {candidate.model} needs a key. Put it in the environment variable {variable}.")
    return key


def withheld_headers(sdk: ModuleType, candidate: Candidate, provider: str) -> dict[str, Any]:
    """The clients add headers from the environment, often a gateway's login. They go only where the usual key does."""
    if not candidate.base_url or candidate.api_key_env == f"{provider}_API_KEY":
        return {}
    lines = os.environ.get(f"{provider}_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], sdk.Omit())


def post(sdk: ModuleType, client: Any, path: str, body: dict[str, Any]) -> dict[str, Any]:
    """The raw body, since the clients' typed replies hide or refuse what compatible servers really send."""
    try:
        text = client.post(path, cast_to=bytes, content=encode_quickly(body)).decode(errors="replace")
    except sdk.APITimeoutError:
        raise ProviderError("a timeout", is_transient=True) from None
    except sdk.APIConnectionError:
        raise ProviderError("no connection", is_transient=True) from None
    except sdk.APIStatusError as error:
        status = error.status_code
        raise ProviderError(
            f"HTTP {status}{_code(error.body)}",
            is_transient=status in _TRANSIENT or status >= 500,
            is_fatal=status in _FATAL,
            retry_after=_retry_after(error.response.headers.get("retry-after")),
            raw=None if status == 401 else _kept(error.response.text, client),  # a 401 may quote part of the key
        ) from None
    reply = parse(text)
    # A few levels are left for the line of the run's file that holds it.
    if not isinstance(reply, dict) or nesting_exceeds(reply, MAX_NESTING - 5):
        raise ProviderError("HTTP 200 with a body that is not usable JSON", is_transient=True, raw=_kept(text, client))
    if reply.get("error"):
        raise ProviderError(f"HTTP 200 with an error{_code(reply)}", is_transient=True, raw=_kept(text, client))
    return reply


def unreadable(what: str, body: dict[str, Any]) -> ProviderError:
    return ProviderError(f"HTTP 200 with {what}", is_transient=True, raw=json.dumps(body)[:_KEPT_CHARACTERS])


def token_count(usage: Any, *names: str) -> int | None:
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    known = [count for count in counts if isinstance(count, int)]
    return sum(known) if known else None


def _kept(text: str, client: Any) -> str:
    return text.replace(client.api_key, "[key]")[:_KEPT_CHARACTERS]


def _code(body: Any) -> str:
    """The error's code and parameter. Its message may quote the request, so that stays out of logs."""
    error = body.get("error", body) if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return ""
    code = error["code"] if isinstance(error.get("code"), str) else error.get("type")
    words = [
        word for word in (code, error.get("param")) if isinstance(word, str) and re.fullmatch("[a-z_]{1,40}", word)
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
