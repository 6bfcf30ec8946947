"""A large population in few elements, which gives the same rates and verdicts.

Steps without a label that weigh the same, and that the same draws could pick, differ only in their conversation.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from flywheel.statistics.population import ClusterEffect, Floats, Integers, Mask, Population, cluster_effect_of


@dataclass(frozen=True, slots=True)
class Cells:
    """Stored steps, counted by conversation and by element: the step itself, or one that stands for its kind."""

    element: Integers
    conversation: Integers
    steps: Floats  # of that element in that conversation
    alike: Floats  # the stored conversations that have just the same cells, and are counted as this one
    conversation_weight: Floats  # 0 unless the hash kept it whole

    @classmethod
    def joined(cls, parts: Iterable["Cells"]) -> "Cells":
        nothing = cls(*np.zeros((2, 0), np.int64), *np.zeros((3, 0)))
        every = [nothing, *parts]
        return cls(*(np.concatenate([getattr(part, name) for part in every]) for name in cls.__slots__))

    @property
    def size(self) -> int:
        return int(self.steps @ self.alike)

    def only(self, kept: Mask | Integers) -> "Cells":
        return Cells(*(getattr(self, name)[kept] for name in self.__slots__))

    def conversations(self) -> tuple[Integers, Floats]:
        """Each cell's conversation, numbered from 0 with no gaps, and `alike` by that number."""
        _, first, numbers = np.unique(self.conversation, return_index=True, return_inverse=True)
        return numbers, self.alike[first]


@dataclass(frozen=True, slots=True, kw_only=True)
class Condensed(Population):
    """The steps of some cells. Elements that no cell has count for nothing."""

    cells: Cells
    counts: Floats
    # A verdict asks about the same steps several times.
    _known: dict[bytes, ClusterEffect] = field(default_factory=dict)

    @classmethod
    def of(cls, elements: Population, cells: Cells) -> "Condensed":
        return cls(
            **{name: getattr(elements, name) for name in Population.__slots__},
            cells=cells,
            counts=np.bincount(cells.element, cells.steps * cells.alike, len(elements.weight)).astype(float),
        )

    def copies(self, steps: Integers) -> Floats:
        return self.counts[steps]

    def cells_of(self, steps: Integers) -> Cells:
        is_wanted = np.zeros(len(self.weight), bool)
        is_wanted[steps] = True
        return self.cells.only(is_wanted[self.cells.element])

    def cluster_effect(self, steps: Integers) -> ClusterEffect:
        if (key := steps.tobytes()) not in self._known:
            cells = self.cells_of(steps[self.weight[steps] > 1])  # a step that stands only for itself adds nothing
            conversation, alike = cells.conversations()
            weight, made_call = self.weight[cells.element], self.made_call[cells.element]
            self._known[key] = cluster_effect_of(weight, made_call, conversation, cells.steps, alike)
        return self._known[key]
