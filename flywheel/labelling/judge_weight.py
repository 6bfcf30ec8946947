"""How far the judge moves a step's log odds: a prior for a strong model, and the weight that audits leave it."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, logit, logsumexp

from flywheel.detectors.model import Floats

_UNMARKED = -2.0  # about the log of the share of faults that a strong model misses
_CONFIDENCES = (0.02, 0.99)
_WEIGHTS = np.linspace(0, 1, 11)
# Most likely the judge is strong, but it may well be no use at all.
_LOG_PRIOR = np.where(_WEIGHTS > 0, -4 * (1 - _WEIGHTS) ** 2, -1.5)
_BASE_ERRORS = np.linspace(-3, 3, 13)  # by which the other detectors' log odds may be off, with a standard normal prior


def full_shifts(logits: Floats, confidences: Floats) -> Floats:
    """At full weight, a mark adds the odds of its confidence. An unmarked step has a confidence of 0, and falls."""
    marked = np.logaddexp(logits, logit(confidences.clip(*_CONFIDENCES))) - logits
    return np.where(confidences > 0, marked, _UNMARKED)


def audited_weight(logits: Floats, confidences: Floats, is_error: NDArray[np.bool_]) -> float:
    """The likeliest weight, from 0 to 1, given these audits of judged steps.

    The base rate is integrated out, or a judge that marks nothing would earn weight wherever faults are rare.
    """
    shifted = logits + _WEIGHTS[:, None, None] * full_shifts(logits, confidences) + _BASE_ERRORS[:, None]
    likelihoods = log_expit(np.where(is_error, shifted, -shifted)).sum(axis=2)
    return round(float(_WEIGHTS[(logsumexp(likelihoods - _BASE_ERRORS**2 / 2, axis=1) + _LOG_PRIOR).argmax()]), 1)
