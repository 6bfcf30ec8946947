"""Alerts to a Slack-compatible incoming webhook. Its URL is a secret, so it comes from the environment."""

import html
import os
from collections.abc import Sequence

import httpx

from flywheel.access.origins import loopback_host
from flywheel.core.errors import UnavailableError

URL_VARIABLE = "FLYWHEEL_WEBHOOK_URL"


class WebhookAlert:
    def send(self, title: str, lines: Sequence[str]) -> bool:
        url = os.environ.get(URL_VARIABLE, "").strip()
        if not url:
            return False
        # Slack reads <...> as a link or a mention.
        text = html.escape("\n".join([f"*{title}*", *lines]), quote=False)
        try:
            response = httpx.post(url, json={"text": text}, timeout=15, trust_env=not loopback_host(url))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = type(error).__name__
        else:
            if response.is_success:
                return True
            problem = f"HTTP {response.status_code}"
        raise UnavailableError(f"The alert was not delivered ({problem}). Check {URL_VARIABLE}.")
