"""Tables for a terminal."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice

_ROWS_MEASURED = 1000
_WIDEST_PADDING = 60


def table_lines(rows: Iterable[Sequence[str]], *, right: Container[int] = (), rule: bool = False) -> Iterator[str]:
    """Align the columns, those numbered in `right` to the right. With `rule`, underline the first row.

    Only the first rows are measured, so that any number of them can stream.
    """
    rest = iter(rows)
    first = list(islice(rest, _ROWS_MEASURED))
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*first, strict=True)]
    if rule:
        first.insert(1, ["-" * width for width in widths])
    for row in chain(first, rest):
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row))
        yield "  ".join(cells).rstrip()
