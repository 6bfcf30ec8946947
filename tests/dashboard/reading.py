"""A response as a reader or a spreadsheet takes it."""

import csv
import html
import io
import re


def text_of(response, status=200):
    assert response.status_code == status, response.text[-1500:]
    main = re.search("<main.*</main>", response.text, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", re.sub("</?mark>", "", main))).split())


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))
