"""Argilla's REST API. Its Python client takes seconds to import, and drops the status of responses."""

from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from flywheel.access.origins import loopback_host
from flywheel.core.errors import FlywheelError, UnavailableError


class RefusedError(FlywheelError):
    """The server is up, and said no."""


class BodyTooLargeError(RefusedError):
    """The server, or a proxy in front of it, takes no request of this size."""


class Api:
    def __init__(self, url: str, api_key: str) -> None:
        address = httpx.URL(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._client = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/v1",
            headers={"X-Argilla-Api-Key": api_key},
            timeout=httpx.Timeout(180, connect=10),
            trust_env=not loopback_host(url),  # no proxy for loopback
            limits=httpx.Limits(max_keepalive_connections=0),  # so that there is nothing to close
        )

    def items(self, path: str) -> list[dict[str, Any]]:
        return list(self.call("GET", path)["items"])

    def bulk(self, method: str, path: str, items: Sequence[Any], **options: Any) -> Iterator[dict[str, Any] | None]:
        """The reply to each item, or None for one that is too large even alone. A refused request is halved."""
        try:
            replies = self.call(method, path, {"items": items}, **options)["items"]
        except BodyTooLargeError:
            if len(items) == 1:
                yield None
                return
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                yield from self.bulk(method, path, half, **options)
        else:
            yield from replies

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """The reply's JSON. Errors leave out what the server said, which may quote a record."""
        try:
            response = self._client.request(method, path, json=body, **options)
        except httpx.TransportError as error:
            raise self._unavailable(type(error).__name__) from None
        status = response.status_code
        if status >= 500 or status in (408, 429):
            raise self._unavailable(f"HTTP {status}")
        if status == 413:
            raise BodyTooLargeError(
                f"Argilla at {self.url}, or a proxy in front of it, finds {method} {path} too large (HTTP 413). "
                "Raise the limit on a request's body, which in nginx is client_max_body_size."
            )
        if not response.is_success:
            advice = {
                401: "Check ARGILLA_API_KEY.",
                403: "Give ARGILLA_API_KEY the key of a user with the owner role.",
            }.get(status, "Check that the address is that of an Argilla 2.8 server, and see its log.")
            raise RefusedError(f"Argilla at {self.url} answered {status} to {method} {path}. {advice}")
        try:
            return response.json() if response.content else None
        except ValueError:
            raise FlywheelError(f"{self.url} does not answer as Argilla does. Check ARGILLA_API_URL.") from None

    def _unavailable(self, cause: str) -> UnavailableError:
        return UnavailableError(
            f"Argilla at {self.url} does not answer ({cause}). Nothing was lost: try again once it is back."
        )
