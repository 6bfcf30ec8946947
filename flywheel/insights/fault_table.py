"""The few steps that a person, a rule or the labeller holds to be faults."""

import json
from collections import defaultdict

import numpy as np
import pyarrow
import pyarrow.compute as compute

from flywheel.insights.columns import Names, array, is_among
from flywheel.insights.filters import Scope
from flywheel.insights.reading import Tables
from flywheel.labelling.cluster_report import Members
from flywheel.records import LabelSource
from flywheel.statistics.population import Floats, Integers, Mask
from flywheel.store.bulk_reads import NONE, SEPARATOR

SOURCES: tuple[LabelSource, ...] = ("person", "rule", "model")
_BETWEEN_PAIR = "\x1e"


class FaultTable:
    """A row a step, oldest first. A label overrules the labeller, so a step that a person found sound has no row."""

    def __init__(
        self,
        marked: Integers,
        answers: pyarrow.Table,
        notes: pyarrow.Table,
        p_error: Floats,
        tools: Names,
        tables: Tables,
    ) -> None:
        is_error = is_among(answers["verdict"], "error")
        is_fault = is_error | (np.asarray(notes["cluster_id"].is_valid()) & ~is_among(answers["verdict"], "ok"))
        answers, notes, is_error = answers.filter(is_fault), notes.filter(is_fault), is_error[is_fault]
        self.step: Integers = marked[is_fault]
        self.source: Integers = np.where(is_error, is_among(answers["source"], "rule"), SOURCES.index("model"))
        labelled = compute.binary_join(answers["classes"], SEPARATOR)
        classes = compute.if_else(is_error, labelled, notes["error_class"])
        self.classes = Names(classes, lambda name: tables.taxonomy.current_name(name or NONE))
        # The labeller's p_error is the chance that the model erred, which says nothing of an outage.
        is_models = np.array([any(map(tables.taxonomy.blames_model, names)) for names in self.classes.values], bool)
        is_guess = ~is_error & is_models[self.classes.codes]
        self.p_error: Floats = np.where(is_guess, np.nan_to_num(p_error[self.step]), 1)
        self.clusters = Names(notes["cluster_id"])
        self.pairs = Names(self._mistakes(answers, notes, tools))
        self.first_of_cluster: Integers = np.full(len(self.clusters.names), len(p_error))
        np.minimum.at(self.first_of_cluster, self.clusters.spread(np.arange(len(self.step)))[1], self.step)
        self.members = self._members(tables)

    def _mistakes(self, answers: pyarrow.Table, notes: pyarrow.Table, tools: Names) -> pyarrow.ChunkedArray:
        """Pairs of tools, called and due. A reviewed step's come from its correction, never from the labeller."""
        called, due = notes["mistake"].flatten()[::-1]
        is_guess = (self.source == SOURCES.index("model")) & array(compute.not_equal(due, ""), False)
        pairs = np.full(len(self.step), None, object)
        pairs[is_guess] = compute.binary_join_element_wise(called, due, _BETWEEN_PAIR).filter(is_guess).to_pylist()
        corrected = np.flatnonzero(np.asarray(answers["correction"].is_valid()) & (self.source == 0))
        for row, correction in zip(corrected, answers["correction"].take(corrected).to_pylist(), strict=True):
            made, right = set(tools.of(self.step[row])) - {NONE}, {call["name"] for call in json.loads(correction)}
            swaps = [_BETWEEN_PAIR.join([wrong, name]) for wrong in made - right for name in right - made]
            pairs[row] = SEPARATOR.join(swaps) or None
        return pyarrow.chunked_array([pyarrow.array(pairs, pyarrow.string())])

    def _members(self, tables: Tables) -> dict[str, Members]:
        found: dict[str, Members] = defaultdict(Members)
        current_name = tables.taxonomy.current_name
        for row in tables.prelabels.clusters.to_pylist():
            members, conversations = found[row["cluster_id"]], row["conversations"]
            members.guessed[current_name(row["error_class"])] += row["steps"]
            members.checks[row["check_name"], current_name(row["found_class"])] += conversations
            members.subjects[row["subject"]] += conversations
            if row["cause"]:
                (members.sentences if row["is_policy"] else members.reasons)[row["cause"]] += conversations
        for row in np.flatnonzero(self.source == SOURCES.index("person")).tolist():
            if (cluster := self.clusters.of(row)[0]) in found:
                found[cluster].labelled.update(name for name in self.classes.of(row) if name != NONE)
        return dict(found)

    def within(self, scope: Scope, rows: Integers) -> Integers:
        keep: Mask = self.source[rows] == SOURCES.index(scope.source) if scope.source else np.ones(len(rows), bool)
        pair = scope.pair and _BETWEEN_PAIR.join(scope.pair)
        for names, name in (self.classes, scope.error_class), (self.clusters, scope.cluster_id), (self.pairs, pair):
            if name:
                keep &= names.has(name, rows)
        return rows[keep]


def pair_of(name: str) -> tuple[str, str]:
    called, _, due = name.partition(_BETWEEN_PAIR)
    return called, due
