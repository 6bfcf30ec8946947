"""Selected traffic as the statistics take it. The report, the dashboard and rollouts all start from here."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute as compute

from flywheel.core.taxonomy import load_taxonomy
from flywheel.review.snapshot import excused_classes
from flywheel.statistics.condensed import Cells, Condensed
from flywheel.statistics.population import Floats, Integers
from flywheel.statistics.weights import Weights, weigh
from flywheel.store import traffic
from flywheel.store.database import Connection
from flywheel.store.draws import History, Snapshot, Window, snapshot_of
from flywheel.store.parts import select
from flywheel.workspace import Workspace

# Each query takes memory and every core, so more at once would only cost.
_QUERIES = threading.BoundedSemaphore(2)


class _Elements(NamedTuple):
    """The answered steps, and a step for each kind of the others."""

    snapshot: Snapshot
    history: History
    weights: Floats  # the distinct weights of the kinds, in order


class Traffic:
    """Each figure is read when it is first asked for, in a short read of its own, and then kept."""

    def __init__(
        self,
        workspace: Workspace,
        extent: traffic.Extent,
        window: Window,
        names: Mapping[str, str] | None = None,
        *,
        cuts: Sequence[int] = (),
        among: tuple[str, pyarrow.Table] | None = None,
    ) -> None:
        """`among` is a dimension, and pairs of a `conversation` and its `name` there, to which rates are confined."""
        self.workspace, self.extent, self.window = workspace, extent, window
        self.taxonomy = load_taxonomy(workspace.home)
        self._first_grouping = among[0] if among else "day"
        self._among = among[1] if among else None
        self._groups: dict[str, dict[Any, Cells]] = {}
        with self.reading() as connection:
            self.selection = select(connection, window, names or {}, cuts)
            self.totals = traffic.read_totals(connection, self.selection)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _QUERIES, self.workspace.store.reading() as connection:
            yield connection

    def groups(self, by: str) -> dict[Any, Cells]:
        """The steps under each name of a dimension, each tool, or each day since 1970."""
        elements = self._elements
        if by not in self._groups:
            with self.reading() as connection:
                rows = traffic.read_cells(connection, self.selection, elements.history, by)
            self._groups[by] = _split(rows, elements)
        return self._groups[by]

    def snapshot_of(self, cells: Cells) -> Snapshot:
        population = Condensed.of(self._elements.snapshot.population, cells)
        return replace(self._elements.snapshot, population=population, in_window=population.counts > 0)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Its `in_window` marks the elements that stand for selected steps."""
        return self.snapshot_of(Cells.joined(self.groups(self._first_grouping).values()))

    @cached_property
    def weights(self) -> Weights:
        return weigh(self._elements.snapshot.population, self._elements.snapshot.draws)

    @cached_property
    def _elements(self) -> _Elements:
        with self.reading() as connection:
            history = traffic.read_draws(connection, self.selection, self.totals.stored)
            answers = traffic.read_answers(connection, self.selection, history, excused_classes(self.taxonomy))
            rows = traffic.read_cells(connection, self.selection, history, self._first_grouping, self._among)
        plain = rows.filter(rows["answered_step"].is_null())
        weights = np.unique(plain["weight"].to_numpy())
        table = pyarrow.concat_tables([answers, _kinds(plain, weights)], promote_options="default")
        snapshot = replace(
            snapshot_of(table, self.window, history),
            incomplete_steps=self.totals.incomplete,
            steps_outside=self.extent.steps - self.totals.in_window,
            wrong_clocks=self.extent.wrong_clocks,
        )
        elements = _Elements(snapshot, history, weights)
        self._groups[self._first_grouping] = _split(rows, elements)
        return elements


def _by_call(rows: pyarrow.Table, weights: Floats) -> tuple[Integers, Floats, Integers]:
    """Each row once for its calls and once for its replies, if it has any: its place, their number and their kind."""
    steps = np.concatenate([rows["replies"].to_numpy(), rows["calls"].to_numpy()])
    made_call, row = np.divmod(np.flatnonzero(steps), max(len(rows), 1))
    weight = rows["weight"].to_numpy()[row]
    kind = (rows["cohort"].to_numpy()[row].astype(np.int64) * len(weights) + np.searchsorted(weights, weight)) * 2
    return row, steps[steps > 0].astype(float), np.where(np.isin(weight, weights), kind + made_call, -1)


def _kinds(rows: pyarrow.Table, weights: Floats) -> pyarrow.Table:
    """For each kind, a step that is like the last stored of it."""
    row, _, kind = _by_call(rows, weights)
    latest_first = np.argsort(-rows["stored_at"].to_numpy()[row])
    kinds, first = np.unique(kind[latest_first], return_index=True)
    chosen, zeros = rows.take(row[latest_first[first]]), np.zeros(len(kinds), np.int64)
    return pyarrow.table(
        {name: chosen[name] for name in ("weight", "time", "stored_at")}
        | {"kind": kinds, "made_call": kinds % 2 == 1, "row": zeros, "conversation": zeros.astype(np.uint64)}
        | {"is_incomplete": zeros > 0, "in_window": zeros > 0}
    )


def _split(rows: pyarrow.Table, elements: _Elements) -> dict[Any, Cells]:
    """A step that came after the elements were made is left out, unless one of them is of its kind."""
    table = elements.snapshot.table
    row, steps, kind = _by_call(rows, elements.weights)
    itself = compute.index_in(rows["answered_step"].take(row), table["step"], skip_nulls=True)
    element = compute.coalesce(itself, compute.index_in(kind, table["kind"])).fill_null(-1).to_numpy().astype(np.int64)
    # A row with no conversation stands for conversations that have no other row.
    shared = rows["conversation"].combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int64)
    conversation = np.where(shared < 0, np.arange(len(rows)), shared + len(rows))
    copies, weight = rows["copies"].to_numpy().astype(float), rows["conversation_weight"].to_numpy()
    alike = np.where(shared < 0, copies, 1)
    cells = Cells(element, conversation[row], steps * (copies / alike)[row], alike[row], weight[row])

    names = rows["name"].combine_chunks().dictionary_encode()
    code = names.indices.to_numpy()[row]
    order = np.flatnonzero(element >= 0)
    order = order[np.argsort(code[order], kind="stable")]
    parts = np.split(order, np.flatnonzero(np.diff(code[order])) + 1)
    return {names.dictionary[code[part[0]]].as_py(): cells.only(part) for part in parts if len(part)}
