"""A large population in few elements, which gives the same rates and verdicts.

Steps without a label that weigh the same, and that the same draws could pick, differ only in their conversation.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow

from flywheel.statistics.population import ClusterEffect, Floats, Integers, Mask, Population, cluster_effect_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Condensed(Population):
    """Some stored steps, each counted under an element that is either itself or a step of its kind."""

    element_of_step: Integers
    conversation_of_step: Integers
    counts: Floats
    # A verdict asks about the same steps several times.
    _known: dict[bytes, ClusterEffect] = field(default_factory=dict)

    @classmethod
    def of(cls, elements: Population, element_of_step: Integers, conversation_of_step: Integers) -> "Condensed":
        return cls(
            **{name: getattr(elements, name) for name in Population.__slots__},
            element_of_step=element_of_step,
            conversation_of_step=conversation_of_step,
            counts=np.bincount(element_of_step, minlength=len(elements.weight)).astype(float),
        )

    def copies(self, steps: Integers) -> Floats:
        return self.counts[steps]

    def cluster_effect(self, steps: Integers) -> ClusterEffect:
        if (key := steps.tobytes()) not in self._known:
            weight = np.ones(len(self.weight))  # a step that stands only for itself adds nothing
            weight[steps] = self.weight[steps]
            self._known[key] = cluster_effect_of(
                weight, self.made_call, self.conversation_of_step, self.element_of_step
            )
        return self._known[key]


def representatives(
    *, weight: Floats, made_call: Mask, time: Integers, stored_at: Integers, since: Integers, stored_by: Integers
) -> Integers:
    """For each of these unlabelled steps, the last stored of its kind. `since` and `stored_by` are the draws'."""
    key = _codes(weight) * 2 + made_call
    key = key * (len(since) + 1) + np.searchsorted(np.sort(since), time, side="right")
    kind = _codes(key * (len(since) + 1) + np.searchsorted(np.sort(stored_by), stored_at))
    latest, chosen = np.zeros((2, kind.max(initial=0) + 1), np.int64)
    np.maximum.at(latest, kind, stored_at)
    candidates = np.flatnonzero(stored_at == latest[kind])
    chosen[kind[candidates]] = candidates
    return np.asarray(chosen[kind])


def _codes(values: Floats | Integers) -> Integers:
    return np.asarray(pyarrow.array(values).dictionary_encode().indices, np.int64)
