"""The cells of tables in text, each with its column's heading: delimited, aligned by spaces, or in HTML."""

import keyword
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from flywheel.privacy.fields import names_an_identifier
from flywheel.privacy.words import GRAMMAR

_LINE = re.compile(r"[^\r\n]+")
_RULE = re.compile(r"[-=+|:\s\u2500-\u257f]{3,}")
_BARS = "|│┃║┆"
_DELIMITED = {
    mark: re.compile(rf'(?:^|[{marks}]) *+(?:"([^"]*+)"|([^{marks}]*+))')
    for marks in (_BARS, "\t", ";", ",")
    for mark in marks
}
_DASHES = re.compile(r"\r?\n( *+[-=]{2,}+(?: ++[-=]{2,}+)++) *+(?![^\r\n])")
_WORD = re.compile(r"\S+")
_PHRASE = re.compile(r"\S++(?: \S++)*+")
_ALIGNED_HEADINGS = re.compile(r" *+[^\W\d][\w./#()-]*+(?: ++[^\W\d][\w./#()-]*+){1,60}+ *+")
_HTML_CELL = re.compile(
    r"(?i)<(table|tr)\b|<t[dh]\b[^<>]{0,300}+>(?:\s*+<(?!/?t[dhr])[^<>]{1,300}+>){0,4}+\s*+([^<]*+)"
)
_NOT_HEADINGS = GRAMMAR.union(keyword.kwlist)  # of prose and code
_LONGEST_HEADING = 4  # words

Place = tuple[int, int]


class Cell(NamedTuple):
    start: int
    end: int
    heading: str
    headings: set[str]
    is_sure: bool = False  # that this is a table, and not lines of prose with as many commas


def cells_in(text: str) -> Iterator[Cell]:
    if "\n" in text:
        lines = [line for line in _LINE.finditer(text) if not _RULE.fullmatch(line[0])]
        yield from _delimited(lines)
        yield from _aligned(lines) if "  " in text or "-- -" in text else ()
    if "</t" in text or "</T" in text:
        yield from _in_html(text)


def _delimited(lines: list[re.Match[str]]) -> Iterator[Cell]:
    """A table runs for as long as its lines have as many cells as the first."""
    mark, headings, siblings = "", list[str](), set[str]()
    for line in lines:
        cells = list(_DELIMITED[mark].finditer(line[0])) if headings else []
        if headings and len(cells) == len(headings):
            for heading, cell in zip(headings, cells, strict=True):
                start = line.start() + cell.start(cell.lastindex or 0)
                yield Cell(start, start + len(cell[cell.lastindex or 0].rstrip()), heading, siblings, mark in _BARS)
        elif mark := next((mark for mark in _DELIMITED if mark in line[0]), ""):
            headings = [cell[cell.lastindex or 0].strip(" *") for cell in _DELIMITED[mark].finditer(line[0])]
            siblings = {heading.lower() for heading in headings}
            if any(heading.count(" ") >= _LONGEST_HEADING or ":" in heading for heading in headings):
                headings = []
        else:
            headings = []


def _aligned(lines: list[re.Match[str]]) -> Iterator[Cell]:
    """As pandas, kubectl and sqlite print. A table runs for as long as its lines follow each other and are padded."""
    columns, headings, siblings, is_ruled = list[Place](), list[str](), set[str](), False
    for line in lines:
        text = line[0]
        if rule := _DASHES.match(line.string, line.end()):
            found = [dashes.span() for dashes in _WORD.finditer(rule[1])]
        elif columns and ("  " in text.strip() or (len(text) > columns[-1][0] and (is_ruled or "  " in text))):
            for number, (start, end) in _under(columns, text).items():
                yield Cell(line.start() + start, line.start() + end, headings[number], siblings)
            continue
        elif "  " in text.strip() and _ALIGNED_HEADINGS.fullmatch(text):
            # Where no heading has a capital, as in pandas, one space may part two of them.
            found = [match.span() for match in (_WORD if text.islower() or "_" in text else _PHRASE).finditer(text)]
        else:
            found = []
        headings, is_ruled = [text[start:end].strip() for start, end in found], bool(rule)
        siblings = {heading.lower() for heading in headings}
        is_table = any(map(names_an_identifier, headings)) and (is_ruled or _NOT_HEADINGS.isdisjoint(headings))
        columns = found if is_table else []


def _under(columns: list[Place], line: str) -> dict[int, Place]:
    """By column: the words that stand under its heading, and those that are one space from them."""
    phrases = [phrase.span() for phrase in _PHRASE.finditer(line)]
    if len(phrases) == len(columns) and phrases[0][1] > columns[0][0]:
        return dict(enumerate(phrases))
    starts = [start for start, _ in columns]
    cells: dict[int, Place] = {}
    for first, last in phrases:
        number, start = None, first
        for word in _WORD.finditer(line, first, last):
            nearest = bisect_right(starts, word.end() - 1) - 1
            if nearest >= 0 and word.start() < columns[nearest][1] and nearest != number:
                number, start = nearest, first if number is None else word.start()
            if number is not None:
                cells[number] = start, word.end()
    return cells


def _in_html(text: str) -> Iterator[Cell]:
    """Under the first row's headings, or after a heading that opens the cell's own row."""
    headings, siblings, row = list[str](), set[str](), list[str]()
    for found in _HTML_CELL.finditer(text):
        if tag := found[1]:
            if tag.lower() == "table":
                headings = []
            elif not headings and (len(row) != 2 or not any(char.isdigit() or char == "@" for char in row[1])):
                headings, siblings = row, {heading.lower() for heading in row}
            row = []
            continue
        value = found[2].rstrip()
        beside = row[0] if len(row) == 1 and (not headings or names_an_identifier(row[0])) else ""
        heading = beside or (headings[len(row)] if len(row) < len(headings) else "")
        if heading and not names_an_identifier(value):
            yield Cell(found.start(2), found.start(2) + len(value), heading, siblings)
        row.append(value)
