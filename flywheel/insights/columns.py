"""Columns of names as numbers, so that a million rows are filtered and grouped in milliseconds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as compute
from numpy.typing import NDArray

from flywheel.review.report import split_by
from flywheel.statistics.population import Integers, Mask
from flywheel.store.bulk_reads import NONE, SEPARATOR

Rows = Integers | slice


class Names:
    """Each row has one name or several, such as the tools that a step called, joined by SEPARATOR in `column`."""

    def __init__(self, column: pyarrow.ChunkedArray, renamed: Callable[[str], str] = str) -> None:
        encoded = column if pyarrow.types.is_dictionary(column.type) else column.fill_null(NONE).dictionary_encode()
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
        self.codes: NDArray[np.int32] = encoded.indices.to_numpy()
        self.values = [tuple(map(renamed, value.split(SEPARATOR))) for value in encoded.dictionary.to_pylist()]
        self.names = sorted({name for value in self.values for name in value})
        self._numbers = {name: number for number, name in enumerate(self.names)}
        members = [sorted({self._numbers[name] for name in value}) for value in self.values]
        self._members = np.array([number for numbers in members for number in numbers], np.int64)
        self._sizes = np.array([len(numbers) for numbers in members], np.int64)

    def of(self, row: int) -> tuple[str, ...]:
        return self.values[self.codes[row]]  # type: ignore[no-any-return]

    def has(self, name: str, rows: Rows) -> Mask:
        is_wanted = np.array([name in value for value in self.values], bool)
        mask: Mask = (
            self.codes[rows] == is_wanted.argmax() if is_wanted.sum() == 1 else is_wanted.take(self.codes[rows])
        )
        return mask

    def spread(self, rows: Integers, items: Integers | None = None) -> tuple[Integers, Integers]:
        """Each row, or its item, once for each of its names, and that name's place in `names`."""
        codes, items = self.codes[rows], rows if items is None else items
        if len(self._members) == len(self.values):
            return items, self._members.take(codes)
        sizes = self._sizes.take(codes)
        shift = np.cumsum(self._sizes).take(codes) - np.cumsum(sizes)
        return np.repeat(items, sizes), self._members[np.repeat(shift, sizes) + np.arange(sizes.sum())]

    def split(self, rows: Integers) -> dict[str, Integers]:
        """The rows that have each name, in order."""
        rows, numbers = self.spread(rows)
        small = numbers.astype(np.min_scalar_type(len(self.names)))  # these sort in linear time
        return {self.names[number]: part for number, part in split_by(small, rows)}

    def busiest_first(self) -> list[str]:
        rows = np.repeat(np.bincount(self.codes, minlength=len(self.values)), self._sizes)
        counts = np.bincount(self._members, rows, minlength=len(self.names))
        return [self.names[number] for number in np.argsort(-counts, kind="stable") if counts[number]]


def array(column: pyarrow.ChunkedArray, otherwise: Any = None) -> Any:
    return (column if otherwise is None else column.fill_null(otherwise)).to_numpy()


def is_among(column: pyarrow.ChunkedArray, *values: str) -> Mask:
    return np.asarray(compute.is_in(column, pyarrow.array(values)))
