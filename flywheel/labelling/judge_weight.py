"""How far the judge moves a step's log odds: a prior for a strong model, and the weight that audits leave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, logit, logsumexp

from flywheel.detectors.model import Floats
from flywheel.store.audits import Opinion

_UNMARKED = -2.0  # about the log of the share of faults that a strong model misses
_CONFIDENCES = (0.02, 0.99)
_WEIGHTS = np.linspace(0, 1, 11)
# Most likely the judge is strong, but it may well be no use at all.
_LOG_PRIOR = np.where(_WEIGHTS > 0, -4 * (1 - _WEIGHTS) ** 2, -1.5)
# By how much the other detectors' log odds may be off on the judged steps, with a normal prior.
_BASE_ERRORS, _BASE_SPREAD = np.linspace(-1.5, 1.5, 13), 0.5


@dataclass(frozen=True)
class WeightedJudge:
    opinions: Mapping[str, Opinion]  # by step id
    weights: dict[str, float]  # by version

    @classmethod
    def measured(
        cls,
        opinions: Mapping[str, Opinion],
        audits: Sequence[str],
        logits: Floats,
        is_error: NDArray[np.bool_],
        all_versions: Sequence[str],
    ) -> "WeightedJudge":
        """`audits` are ids of judged steps, and `logits` what the other detectors make of them."""
        versions = np.array([opinions[step_id].version for step_id in audits], object)
        confidences = np.array([opinions[step_id].confidence for step_id in audits])
        own = {version: versions == version for version in sorted({*all_versions, *versions})}
        return cls(
            opinions, {name: audited_weight(logits[at], confidences[at], is_error[at]) for name, at in own.items()}
        )

    def shifts(self, step_ids: Sequence[str], logits: Floats) -> Floats:
        """What it adds to the log odds of these steps."""
        found = [self.opinions.get(step_id) for step_id in step_ids]
        weights = np.array([self.weights[opinion.version] if opinion else 0 for opinion in found])
        confidences = np.array([opinion.confidence if opinion else 0 for opinion in found])
        return np.asarray(weights * full_shifts(logits, confidences))


def full_shifts(logits: Floats, confidences: Floats) -> Floats:
    """At full weight, a mark adds the odds of its confidence. An unmarked step has a confidence of 0, and falls."""
    marked = np.logaddexp(logits, logit(confidences.clip(*_CONFIDENCES))) - logits
    return np.where(confidences > 0, marked, _UNMARKED)


def audited_weight(logits: Floats, confidences: Floats, is_error: NDArray[np.bool_]) -> float:
    """The likeliest weight, from 0 to 1, given these audits of judged steps."""
    shifted = logits + _WEIGHTS[:, None, None] * full_shifts(logits, confidences) + _BASE_ERRORS[:, None]
    likelihoods = log_expit(np.where(is_error, shifted, -shifted)).sum(axis=2) - (_BASE_ERRORS / _BASE_SPREAD) ** 2 / 2
    return round(float(_WEIGHTS[(logsumexp(likelihoods, axis=1) + _LOG_PRIOR).argmax()]), 1)
