"""A running Phoenix, through the API that its client uses. The client itself cannot go on from an earlier read."""

import os
import time
from base64 import b64decode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx
from opentelemetry.util.re import parse_env_headers

from flywheel.access.origins import loopback_host
from flywheel.core.errors import FlywheelError, UnavailableError
from flywheel.core.json_text import parse
from flywheel.core.json_values import Json, as_dict
from flywheel.spans.history import Page

PAGE_SIZE = 200
_IDS_PER_REQUEST = 100
_WAITS = (1, 4, 15)  # seconds before each further try


def read_pages(url: str, project: str | None, bookmark: str | None) -> Iterator[Page]:
    """In the order in which Phoenix stored the spans, so that a late one is not missed."""
    headers = dict(parse_env_headers(os.environ.get("PHOENIX_CLIENT_HEADERS", ""), liberal=True))
    if key := os.environ.get("PHOENIX_API_KEY", "").strip():
        headers["authorization"] = f"Bearer {key}"
    if not url.startswith(("http://", "https://")):
        raise FlywheelError("Phoenix's URL must start with http:// or https://, as http://localhost:6006 does.")
    with httpx.Client(headers=headers, timeout=120, trust_env=not loopback_host(url)) as client:
        api = _Project(client, f"{url.rstrip('/')}/v1/projects/{quote(project or 'default', safe='')}")
        cursor = _cursor_at(api, bookmark)
        for spans in api.pages("spans", {"order": "asc", "limit": PAGE_SIZE}, cursor):
            if spans and _row_of(spans[0]) > _row_of(spans[-1]):
                raise FlywheelError("This Phoenix cannot list its oldest spans first. Upgrade it, or export a file.")
            if spans := [span for span in spans if span["id"] != cursor]:
                yield Page([*spans, *_annotations(api, spans)], _bookmark_of(spans[-1]))


class _Project:
    def __init__(self, client: httpx.Client, url: str) -> None:
        self._client, self._url = client, url

    def pages(self, path: str, query: Json, cursor: str | None = None) -> Iterator[list[Json]]:
        while True:
            page = self._get(path, query | ({"cursor": cursor} if cursor else {}))
            yield page["data"]
            if not (cursor := page.get("next_cursor")):
                return

    def _get(self, path: str, query: Json) -> Json:
        response = self._send(path, query)
        if response.status_code == httpx.codes.NOT_FOUND and path != "spans":
            return {"data": []}  # they were deleted meanwhile
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise FlywheelError("Phoenix refused the request. Set PHOENIX_API_KEY to a key that may read the project.")
        page = as_dict(parse(response.text))
        if not response.is_success or not isinstance(page.get("data"), list):
            raise FlywheelError(
                f"Phoenix gave no {path} of that project (HTTP {response.status_code}). Check the URL and --project."
            )
        return page

    def _send(self, path: str, query: Json) -> httpx.Response:
        for wait in (*_WAITS, 0):
            try:
                response = self._client.get(f"{self._url}/{path}", params=query)
            except httpx.InvalidURL:
                raise FlywheelError("Phoenix's URL is not valid. Write it as http://localhost:6006.") from None
            except httpx.HTTPError as error:
                problem = type(error).__name__
                if isinstance(error, httpx.ConnectError):
                    break
            else:
                if response.status_code != httpx.codes.TOO_MANY_REQUESTS and not response.is_server_error:
                    return response
                problem = f"HTTP {response.status_code}"
            time.sleep(wait)
        raise UnavailableError(f"Phoenix does not answer ({problem}). Check its URL, and run this again to go on.")


def _bookmark_of(span: Json) -> str:
    return f"{span['id']} {span['context']['span_id']}"


def _row_of(span: Json) -> int:
    return int(b64decode(span["id"]).partition(b":")[2])


def _cursor_at(api: _Project, bookmark: str | None) -> str | None:
    """A span's id is the cursor at that span. If it is gone, the database may be a new one, so all is read."""
    if bookmark is None:
        return None
    cursor = bookmark.partition(" ")[0]
    found = next(api.pages("spans", {"order": "asc", "limit": 1}, cursor))
    return cursor if list(map(_bookmark_of, found)) == [bookmark] else None


def _annotations(api: _Project, spans: list[Json]) -> Iterator[Json]:
    """A trace's come with its root, which ends last."""
    roots = [span for span in spans if not span.get("parent_id")]
    wanted: dict[str, list[Any]] = {
        "span": [span["context"]["span_id"] for span in spans],
        "trace": [span["context"]["trace_id"] for span in roots],
        "session": [span["attributes"].get("session.id") for span in roots],
    }
    for kind, found in wanted.items():
        ids = sorted(set(map(str, filter(None, found))))
        for start in range(0, len(ids), _IDS_PER_REQUEST):
            query = {f"{kind}_ids": ids[start : start + _IDS_PER_REQUEST], "limit": 1000}
            for annotations in api.pages(f"{kind}_annotations", query):
                yield from annotations
