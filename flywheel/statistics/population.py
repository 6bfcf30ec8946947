"""Steps and draws as arrays, and the chance of audit that the draws gave each step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Unit = Literal["steps", "conversations"]

# Weights within about 3% of each other share a cohort, so that cohorts stay few whatever the sampler sent.
_SIZES_PER_E_FOLD = 32
# A conversation is audited as if it had at least this part of the mean length, or a short one would stand for too many.
LEAST_LENGTH = 0.75


class Outcome(IntEnum):
    """What a person or a rule said. A model's label is NONE."""

    NONE = 0
    OK = 1
    FAULT = 2
    CANNOT_TELL = 3


class ClusterEffect(NamedTuple):
    """All that a rate needs to know of which unlabelled steps share a conversation."""

    call_variance: float  # of the weighted number of calls, from traffic sampling
    most_dropped: float  # the most steps of the traffic that one conversation stands for besides its own


@dataclass(frozen=True, slots=True, kw_only=True)
class Population:
    """One element per stored step. The steps of a conversation lie together."""

    weight: Floats
    conversation: Integers
    made_call: Mask
    time: Integers
    stored_at: Integers
    outcome: Integers
    by_rule: Mask  # a rule labelled it, even if a person has since overruled that
    draws_before_label: Integers  # how many draws came before a person's first label

    def copies(self, steps: Integers) -> Floats:
        """How many stored steps each element is. Only a condensed population has more than one."""
        return np.ones(len(steps))

    def mass(self, steps: Integers) -> Floats:
        """How many steps of the traffic each element stands for."""
        return self.weight[steps] * self.copies(steps)

    def cluster_effect(self, steps: Integers) -> ClusterEffect:
        return cluster_effect_of(self.weight[steps], self.made_call[steps], self.conversation[steps])


def cluster_effect_of(
    weight: Floats, made_call: Mask, conversation: Integers, repeats: Floats | int = 1, alike: Floats | int = 1
) -> ClusterEffect:
    """Each element is `repeats` steps of its conversation, and each conversation is `alike` stored ones."""
    if weight.max(initial=1) == 1:
        return ClusterEffect(0, 0)
    calls = np.bincount(conversation, repeats * made_call * np.sqrt(weight * (weight - 1)), np.size(alike))
    return ClusterEffect(
        float(np.einsum("i,i", calls * alike, calls)), float(np.bincount(conversation, repeats * (weight - 1)).max())
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Draw:
    """Which steps a draw could pick, and one array element for each that it did.

    In a draw of conversations, the picks of one conversation lie together and share their chances and `is_audit`.
    """

    audit_level: float
    since: int
    stored_by: int
    steps: Integers
    probability: Floats
    audit_probability: Floats
    is_audit: Mask
    p_error: Floats
    unit: Unit = "steps"
    steps_per_unit: float = 1  # the mean, in all that it could pick
    prediction_gap: float | None = None  # the faults predicted in all it could pick, less its picks' estimate of that

    def only(self, picks: Mask) -> "Draw":
        arrays = ("steps", "probability", "audit_probability", "is_audit", "p_error")
        return replace(self, **{name: getattr(self, name)[picks] for name in arrays})


@dataclass(frozen=True, slots=True)
class Cohorts:
    """Steps that every audit treated alike: they have one size, and the same draws could pick them."""

    of_step: Integers
    size: Floats
    round: Integers  # how many draws came before its steps were stored
    audited: Floats  # [t, cohort]: the chance that one of the first t draws audits a step, if nothing else takes it

    def chances(self, level: float) -> Floats:
        """Of being audited by a further draw that raises the audits to `level`."""
        before = self.audited[-1]
        return ratio(np.clip(level * self.size, before, 1) - before, 1 - before)


def cohorts_of(population: Population, draws: Sequence[Draw]) -> Cohorts:
    since = np.array([draw.since for draw in draws], dtype=np.int64)
    stored_by = np.array([draw.stored_by for draw in draws], dtype=np.int64)
    size_class = np.rint(np.log(population.weight) * _SIZES_PER_E_FOLD).astype(np.int64)
    key = size_class * (len(draws) + 1) + np.searchsorted(np.sort(since), population.time, side="right")
    rounds = np.searchsorted(np.sort(stored_by), population.stored_at)
    key = key * (len(draws) + 1) + rounds
    keys = np.unique(key)
    of_step = np.searchsorted(keys, key)
    member = np.zeros(len(keys), dtype=np.int64)
    member[of_step] = np.arange(len(key))

    size = np.exp(size_class[member] / _SIZES_PER_E_FOLD)
    in_frame = (population.time[member] >= since[:, None]) & (population.stored_at[member] <= stored_by[:, None])
    levels = np.array([draw.audit_level for draw in draws])[:, None] * in_frame
    reached = np.maximum.accumulate(np.vstack([np.zeros(len(keys)), levels]))
    return Cohorts(of_step, size, rounds[member], np.minimum(1, reached * size))


def part_played(before: Floats, chance: Floats) -> Floats:
    """How much a draw that audits a step with `chance` counts beside earlier draws, which did so with `before`."""
    return ratio(chance, before + chance * (1 - before))


def unpicked(population: Population, draws: Sequence[Draw]) -> Mask:
    """The steps that have no label and wait in no queue."""
    free: Mask = population.outcome == Outcome.NONE
    for draw in draws:
        free[draw.steps] = False
    return free


def ratio(numerator: Floats, denominator: Floats, otherwise: float = 0) -> Floats:
    result = np.full(np.broadcast(numerator, denominator).shape, float(otherwise))
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def starts_of(codes: Integers) -> Integers:
    """Where each run of equal codes starts."""
    return np.flatnonzero(np.diff(codes, prepend=-1))
