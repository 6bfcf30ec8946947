"""Printing a query's rows so that trace text stays text, in a terminal and in a spreadsheet."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from flywheel.core.escaping import inert_cell, printable
from flywheel.core.json_values import as_text
from flywheel.core.tables import table_lines
from flywheel.export.query import Row

_CELL_CHARACTERS = 60
_ROWS_MEASURED = 1000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_table(names: list[str], rows: Iterator[Row]) -> None:
    """Long cells are cut, unless there is only one column."""
    limit = _CELL_CHARACTERS if len(names) > 1 else sys.maxsize
    first = list(islice(rows, _ROWS_MEASURED))
    numeric = {at for row in first for at, value in enumerate(row) if _is_number(value)}
    cells = ([_shown(value, limit) for value in row] for row in chain([names], first, rows))
    for line in table_lines(cells, right=numeric, rule=True):
        print(line)


def print_csv(names: list[str], rows: Iterator[Row]) -> None:
    csv.writer(sys.stdout).writerows([_cell(value) for value in row] for row in chain([names], rows))


def print_json_lines(names: list[str], rows: Iterator[Row]) -> None:
    keys: list[str] = []
    for name in names:  # a join may give two columns one name
        while name in keys:
            name += "_"
        keys.append(name)
    for row in rows:
        print(json.dumps(dict(zip(keys, _plain(row), strict=True))))


def _shown(value: Any, limit: int) -> str:
    text = "NULL" if value is None else _short(value) if isinstance(value, float) else _text(value)
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def _short(number: float) -> str:
    """Eight digits, but never zeros in the place of a large number's last ones."""
    return str(round(number, 1) if abs(number) >= 1e7 else float(f"{number:.8g}"))


def _cell(value: Any) -> Any:
    if value is None or _is_number(value):
        return value
    return inert_cell(_CONTROL.sub(lambda found: printable(found[0]), _text(value).replace("\r\n", "\n")))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _text(value: Any) -> str:
    return as_text(_plain(value))


def _plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    match value:
        case None | str() | int():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {_text(key): _plain(item) for key, item in value.items()}
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
    return str(value)
