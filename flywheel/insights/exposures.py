"""Exposures, as in an A/B test: a row for each conversation and each model, prompt version or agent that served it."""

from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow

from flywheel.detectors.checks import FLAGGED
from flywheel.insights.columns import array
from flywheel.statistics.population import Floats, Integers, Mask
from flywheel.store.bulk_reads import NONE

if TYPE_CHECKING:
    from flywheel.insights.index import StepIndex

Versioned = Literal["prompt_version", "model", "agent"]
VERSIONED: tuple[Versioned, ...] = ("prompt_version", "model", "agent")


class Exposures:
    """In order of their first step. A release is one version in one service."""

    def __init__(self, index: "StepIndex", dimension: Versioned) -> None:
        versions, services = index.names[dimension], index.names["service"]
        release_of_step, first_steps = _numbered(
            services.codes.astype(np.int64) * len(versions.values) + versions.codes
        )
        self.releases = [(services.of(step)[0], versions.of(step)[0]) for step in first_steps]  # oldest first
        self.of_step, first_steps = _numbered(index.conversation * len(self.releases) + release_of_step)
        self.release: Integers = release_of_step[first_steps]
        self.conversation: Integers = index.conversation[first_steps]
        self.start: Integers = index.time[first_steps]
        self.is_dated: Mask = self.start != array(index.tables.steps["stored_at"].take(first_steps))
        self.weight: Floats = index.conversation_weight[self.conversation]  # 0 unless it was kept whole
        self.first_start: Integers = self.start[_numbered(self.release)[1]]
        self.last_start: Integers = np.zeros_like(self.first_start)
        np.maximum.at(self.last_start, self.release, self.start)

        # The judge may have read more of one version than of the other.
        self._is_flagged = (index.unjudged_p_error >= FLAGGED) & index.is_complete
        self._is_decision = self._is_flagged | (index.made_call & index.is_complete)
        self.is_prelabelled: Mask = self.count(np.isnan(index.p_error)) == 0
        self.flagged, self.decisions = self.flagged_among(np.ones(index.size, bool))
        self.was_retried: Mask = (self.count(index.was_retried) > 0) & self.is_prelabelled

    def flagged_among(self, steps: Mask) -> tuple[Integers, Integers]:
        """How many of these steps each row has flagged, and out of how many decisions."""
        flagged, decisions = (self.count(kind & steps) for kind in (self._is_flagged, self._is_decision))
        return flagged * self.is_prelabelled, decisions * self.is_prelabelled

    def count(self, steps: Mask) -> Integers:
        """How many of these steps each row has."""
        return np.bincount(self.of_step[steps], minlength=len(self.start))


def exposures_of(index: "StepIndex") -> dict[Versioned, Exposures]:
    """Only where there are versions to compare."""
    return {name: Exposures(index, name) for name in VERSIONED if len(set(index.names[name].names) - {NONE}) > 1}


def _numbered(keys: Integers) -> tuple[Integers, Integers]:
    """A number for each key, in order of first appearance, and where each first appears."""
    numbers = np.asarray(pyarrow.array(keys).dictionary_encode().indices)
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
