"""Reading the rows of CSV and Parquet files."""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.core.files import MAX_RECORD_CHARACTERS, Refuse, open_text, refusing_unreadable
from flywheel.core.rows import row_records

# The columns' names if these cells are the header, or else None.
Header = Callable[[list[str]], list[str] | None]

_TITLE_LINES = 20
_TABLE = re.compile(r".+\.((csv|tsv)(\.gz)?|parquet)", re.IGNORECASE)
_PARQUET_ROWS = 64  # each may hold a whole conversation


def is_table(path: Path) -> bool:
    return bool(_TABLE.fullmatch(path.name))


def table_records(path: Path, refuse: Refuse, *columns: str) -> Iterator[tuple[str, Any]]:
    """Yield (place, row). A CSV file's header is its first row with one of `columns`."""
    if path.suffix.lower() == ".parquet":
        yield from _parquet_records(path, refuse)
        return

    def header(cells: list[str]) -> list[str] | None:
        names = [cell.replace("\ufeff", "").strip() for cell in cells]
        return None if set(columns).isdisjoint(names) else names

    try:
        for place, row in csv_records(path, refuse, header, f"a column {' or '.join(columns)}"):
            if re.search("[\ud800-\udfff]", "".join(row.values())):
                refuse(f"{place}: not UTF-8 text. Save the file as UTF-8.")
            else:
                yield place, row
    except FlywheelError as error:
        refuse(str(error))


def csv_records(
    path: Path, refuse: Refuse, header: Header, wanted: str, unique: Collection[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """As spreadsheets save them: below a title, with empty rows, and with the separator of their language."""
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    line = 1
    try:
        with refusing_unreadable(path, refuse), open_text(path) as file:
            if (found := _find_header(file, header)) is None:
                raise FlywheelError(
                    f"{path}: no header row with {wanted}. "
                    "Save it as CSV in UTF-8, or end its name with .jsonl if it is JSON."
                )
            header_line, delimiter, names = found
            if twice := [name for name in names if name in unique and names.count(name) > 1]:
                raise FlywheelError(f"{path}, line {header_line}: two columns are named {twice[0]}. Rename one.")
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            line = header_line + 1
            for cells in reader:
                if any(cell.strip() for cell in cells[len(names) :]):
                    refuse(f"{path}, line {line}: more cells than the header has. Quote cells that hold a separator.")
                elif any(cell.strip() for cell in cells) and header(cells) != names:
                    row = dict(zip(names, cells, strict=False))
                    # pandas writes an index that is also a column twice.
                    if clash := [name for name, cell in zip(names, cells, strict=False) if name and row[name] != cell]:
                        refuse(f"{path}, line {line}: two columns named {printable(clash[0])} differ. Rename one.")
                    else:
                        yield f"{path}, line {line}", row
                line = header_line + reader.line_num + 1
    except csv.Error:
        refuse(f"{path}, line {line}: a quote is misplaced or never closed, so reading stopped there. Mend that row.")


def _find_header(lines: Iterator[str], header: Header) -> tuple[int, str, list[str]] | None:
    for number, text in enumerate(itertools.islice(lines, _TITLE_LINES), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            if len(cells) > 1 and (names := header(cells)):
                return number, delimiter, names
    return None


def _parquet_records(path: Path, refuse: Refuse) -> Iterator[tuple[str, Any]]:
    try:
        import pyarrow.parquet
    except ModuleNotFoundError:
        raise FlywheelError(f"{path}: Parquet needs the server extra. Install it, or save as JSON lines.") from None
    numbers = itertools.count(1)
    try:
        with refusing_unreadable(path, refuse), path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file)
            # Python's times end at microseconds.
            schema = pyarrow.schema(
                field.with_type(pyarrow.timestamp("us", field.type.tz))
                if pyarrow.types.is_timestamp(field.type)
                else field
                for field in table.schema_arrow
            )
            for batch in table.iter_batches(_PARQUET_ROWS):
                for row in batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="strict"):
                    for place, value in row_records(next(numbers), row, lambda problem: refuse(f"{path}, {problem}")):
                        yield f"{path}, {place}", value
    except (pyarrow.ArrowException, KeyError):
        refuse(f"{path}: not a whole Parquet file. Copy it again.")
