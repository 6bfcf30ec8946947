"""The shipped model. Shallow trees and a linear part score the answer to a new request, and a few weights rank a write
in the middle of a task. To either is added a weight for each check that the step raised.

The score is the log of a likelihood ratio, so that adding any workspace's base odds gives that workspace's p_error.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flywheel.core.taxonomy import SHIPPED
from flywheel.detectors.checks import HARD, prior_weight
from flywheel.detectors.detector import Signals

Floats = NDArray[np.floating[Any]]

WEIGHTS = SHIPPED / "weights.json"


@dataclass(frozen=True)
class Model:
    typical: dict[str, float]  # each signal's value on a sound step, which stands in where it is absent
    # Complete binary trees, one a row, in breadth-first order.
    features: NDArray[np.intp]
    thresholds: Floats
    leaves: Floats
    slopes: list[float]  # by signal, in the order of `typical`
    caps: list[float]  # beyond which a slope adds no more
    fresh: dict[str, float]  # by check, and a constant
    ongoing: dict[str, float]  # by signal, and a constant
    classes: dict[str, dict[str, float]]  # a linear score for each class: by signal and by check, and a constant

    def all_signals(self, signals: Sequence[Signals]) -> Floats:
        """The trees' signals and the others, for a refit."""
        return matrix_of(signals, dict.fromkeys(self.ongoing, 0.0) | self.typical)

    def scores(self, signals: Sequence[Signals], checks: Sequence[Collection[str]]) -> Floats:
        matrix = matrix_of(signals, self.typical)
        from_signals = np.minimum(matrix, self.caps) @ np.array(self.slopes) + self.fresh["constant"]
        for features, thresholds, leaves in zip(self.features, self.thresholds, self.leaves, strict=True):
            from_signals += leaves[leaf_of(matrix, features, thresholds)]
        return np.array([self._score(*step) for step in zip(signals, checks, from_signals, strict=True)])

    def _score(self, signals: Signals, checks: Collection[str], from_signals: float) -> float:
        weights = self.fresh if signals["is_fresh"] else self.ongoing
        if not signals["is_fresh"]:
            from_signals = weights["constant"] + sum(weights.get(name, 0) * value for name, value in signals.items())
        if not signals["is_fresh"] or signals.get("is_opaque"):
            # Here signals are too weak to accuse: they order the steps, and lift none above the base rate.
            from_signals = -float(np.logaddexp(0, -from_signals))
        raised = [weights.get(f"check {check}", prior_weight(check)) for check in sorted(set(checks))]
        return (max(from_signals, 0) if max(raised, default=0) >= HARD else from_signals) + sum(raised)

    def likeliest_classes(self, signals: Sequence[Signals], checks: Sequence[Collection[str]]) -> list[str]:
        """What kind of fault each call would be, if it is one and no hard evidence says."""
        names, tables = list(self.classes), list(self.classes.values())
        usual = dict.fromkeys(tables[0], 0.0) | self.typical | {"constant": 1.0}
        matrix = matrix_of(list(map(with_checks, signals, checks)), usual)
        weights = np.array([[table[name] for table in tables] for name in usual])
        return [names[index] for index in (matrix @ weights).argmax(axis=1)]


def with_checks(signals: Signals, checks: Collection[str]) -> Signals:
    return signals | {f"check {check}": 1.0 for check in checks}


def matrix_of(signals: Sequence[Signals], typical: dict[str, float]) -> Floats:
    # A merged dict keeps the order of `typical`, with any other signals after them.
    rows = [list((typical | found).values())[: len(typical)] for found in signals]
    return np.array(rows, np.float32).reshape(len(signals), len(typical))


def leaf_of(matrix: Floats, features: NDArray[np.intp], thresholds: Floats) -> NDArray[np.intp]:
    rows, node = np.arange(len(matrix)), np.zeros(len(matrix), np.intp)
    for _ in range(len(features).bit_length()):
        node = 2 * node + 1 + (matrix[rows, features[node]] > thresholds[node])
    return node - len(features)


@cache
def load_model() -> Model:
    stored = json.loads(WEIGHTS.read_bytes())
    features, thresholds, leaves = (np.array(part) for part in zip(*stored["trees"], strict=True))
    tables = {name: stored[name] for name in ("typical", "slopes", "caps", "fresh", "ongoing", "classes")}
    return Model(features=features, thresholds=thresholds, leaves=leaves, **tables)
