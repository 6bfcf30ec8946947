"""The store's tables in memory, indexed for filtering and grouping. A step is known by its place in order of time."""

from datetime import UTC
from functools import cached_property

import numpy as np
import pyarrow
import pyarrow.compute as compute

from flywheel.insights.columns import Names, array
from flywheel.insights.exposures import exposures_of
from flywheel.insights.fault_table import FaultTable
from flywheel.insights.reading import Tables
from flywheel.statistics.condensed import representatives
from flywheel.statistics.population import Floats, Integers, Mask
from flywheel.statistics.weights import weigh
from flywheel.store.bulk_reads import DIMENSIONS
from flywheel.store.draws import ANSWER_COLUMNS, Snapshot, Window, microseconds, snapshot_of, time_at

_FOR_RATES = ["row", "step_id", "conversation", "time", "stored_at", "weight", "made_call", "is_incomplete"]


class StepIndex:
    """It never changes, so any number of threads can ask while the next one is being made."""

    def __init__(self, tables: Tables) -> None:
        self.tables, steps, prelabels = tables, tables.steps, tables.prelabels
        self.size = len(steps)
        self.time: Integers = array(steps["time"])
        self.weight: Floats = array(steps["weight"])
        self.made_call: Mask = array(steps["made_call"])
        self.is_complete: Mask = ~array(steps["is_incomplete"])
        self.names = {name: Names(steps[name]) for name in (*DIMENSIONS, "tool")}
        self.choices = {name: names.busiest_first() for name, names in self.names.items()}
        self.steps_of_tool = self.names["tool"].split(np.flatnonzero(self.made_call))
        has_wrong_clock: Mask = array(steps["has_wrong_clock"])
        self.wrong_clocks = int(has_wrong_clock.sum())
        times = self.time[~has_wrong_clock] if 0 < self.wrong_clocks < self.size else self.time
        self.span = Window(time_at(self.time[0] if self.size else 0), time_at(times[-1] if self.size else 0))
        conversations = steps["conversation"].combine_chunks().dictionary_encode()
        self.conversation: Integers = np.asarray(conversations.indices, np.int64)
        self.conversations = len(conversations.dictionary)

        def place_in(table: pyarrow.Table) -> pyarrow.ChunkedArray:
            return compute.index_in(steps["key"], table["key"])

        self._answer, self._note = place_in(tables.answers), place_in(prelabels.notes)
        p_errors = prelabels.p_errors.drop_columns("key").take(place_in(prelabels.p_errors))
        self.p_error: Floats = array(p_errors["p_error"], np.nan)
        self.unjudged_p_error: Floats = array(p_errors["unjudged_p_error"], np.nan)
        self.judge_chance: Floats = array(p_errors["judge_chance"], np.nan)  # NaN if the judge has not read the step
        self.prelabelled = int(np.isfinite(self.p_error).sum())
        self.has_answer: Mask = np.asarray(self._answer.is_valid())
        marked = np.flatnonzero(self.has_answer | np.asarray(self._note.is_valid()))
        notes = self.notes(marked)
        self.was_retried: Mask = np.zeros(self.size, bool)
        self.was_retried[marked] = array(notes["was_retried"], False)
        self.faults = FaultTable(marked, self.answers(marked), notes, self.p_error, self.names["tool"], tables)
        self._condense()
        self.exposures = exposures_of(self)

    def answers(self, steps: Integers) -> pyarrow.Table:
        """A row for each of the steps, all null where it has none. So too for notes."""
        return self.tables.answers.take(self._answer.take(steps))

    def notes(self, steps: Integers) -> pyarrow.Table:
        return self.tables.prelabels.notes.take(self._note.take(steps))

    def snapshot(self, steps: Integers, window: Window, in_window: Mask) -> Snapshot:
        """These steps as the statistics take them. Its column `step` says which is which."""
        table, answers = self.tables.steps.select(_FOR_RATES).take(steps), self.answers(steps)
        columns = {name: answers[name] for name in ANSWER_COLUMNS} | {"step": steps, "in_window": in_window}
        table = pyarrow.table({name: table[name] for name in _FOR_RATES} | columns)
        return snapshot_of(table, window, self.tables.history)

    def _condense(self) -> None:
        """Make `elements` of the answered steps and one of each kind of the others. Incomplete steps have none."""
        plain = np.flatnonzero(~self.has_answer & self.is_complete)
        since, stored_by = (
            np.array([microseconds(draw[name].replace(tzinfo=UTC)) for draw in self.tables.history.draws], np.int64)
            for name in ("since", "stored_by")
        )
        stands_in = np.arange(self.size)
        stands_in[plain] = plain[
            representatives(
                weight=self.weight[plain],
                made_call=self.made_call[plain],
                time=self.time[plain],
                stored_at=array(self.tables.steps["stored_at"])[plain],
                since=since,
                stored_by=stored_by,
            )
        ]
        chosen = np.flatnonzero(stands_in == np.arange(self.size))
        self.elements = self.snapshot(chosen, self.span, np.ones(len(chosen), bool))
        self.weights = weigh(self.elements.population, self.elements.draws)
        element = np.full(self.size, -1)
        element[self.elements.column("step")] = np.arange(len(self.elements.table))
        self.element: Integers = element[stands_in]

    @cached_property
    def conversation_weight(self) -> Floats:
        """Of each conversation. It is 0 unless the hash kept the conversation whole."""
        weight = np.full(self.conversations, np.inf)
        np.minimum.at(weight, self.conversation, array(self.tables.steps["conversation_weight"]))
        return weight
