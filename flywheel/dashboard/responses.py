"""A page's answer to a request: HTML in the layout, a CSV file, or a page that says what is wrong."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from starlette.responses import HTMLResponse, Response, StreamingResponse

from flywheel.core.errors import FlywheelError, UnavailableError, describe_safely
from flywheel.core.escaping import inert_cell
from flywheel.core.progress import say
from flywheel.dashboard.filters import read_filters
from flywheel.dashboard.rendering import content_of, render
from flywheel.dashboard.view import Download, NotFoundError, Page, View, Visit

_CHUNK_CHARACTERS = 2**20
_PROBLEMS = [
    (NotFoundError, 404, "Not found"),
    (UnavailableError, 503, "Not available just now"),
    (FlywheelError, 400, "This page cannot be shown"),
    (Exception, 500, "Something went wrong"),
]


def _missing(_: Visit) -> View:
    raise NotFoundError("There is no page at this address.")


MISSING = Page("", _missing)


def respond(page: Page, visit: Visit) -> Response:
    def framed(view: View, visit: Visit, status: int = 200) -> Response:
        context = {"view": view, "visit": visit, "page": page, "status": status}
        return HTMLResponse(render("layout.html", content=content_of(view, visit), **context), status)

    try:
        read_filters(visit.query)  # every link carries them, so a bad one is told at once
        shown = page.show(visit)
        return _csv(shown) if isinstance(shown, Download) else framed(shown, visit)
    except Exception as error:
        status, title = next((status, title) for kind, status, title in _PROBLEMS if isinstance(error, kind))
        message = describe_safely(error)
        if status == 500:
            say(f"Dashboard, {page.path}: {message}")
        context = {"message": message[:1].upper() + message[1:], "back": page.section or page.path or "/"}
        # Other filters may find what is missing. Any other problem may lie in the filters, so its links drop them.
        return framed(
            View("problem.html", title, context), visit if status == 404 else replace(visit, query={}), status
        )


def _csv(download: Download) -> Response:
    """Streamed, since whole texts can be large. A problem in the first chunk still gets a page of its own."""
    chunks = _chunks(download)
    headers = {"Content-Disposition": f'attachment; filename="{download.name}"'}
    return StreamingResponse(chain([next(chunks)], _described_safely(chunks)), 200, headers, "text/csv")


def _chunks(download: Download) -> Iterator[bytes]:
    text = io.StringIO()
    text.write("\ufeff")  # without the mark, Excel does not read UTF-8
    for row in chain([download.header], download.rows):
        csv.writer(text).writerow([inert_cell(cell) if isinstance(cell, str) else cell for cell in row])
        if text.tell() > _CHUNK_CHARACTERS:
            yield text.getvalue().encode(errors="backslashreplace")
            text = io.StringIO()
    yield text.getvalue().encode(errors="backslashreplace")


def _described_safely(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The server logs an error, and breaks the download off so that it does not pass for whole."""
    try:
        yield from chunks
    except Exception as error:
        raise FlywheelError(describe_safely(error)) from None
