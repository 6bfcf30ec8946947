"""The p_error from which the model's guess may stand as a label, as far as audits can vouch for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import betaincinv

_THRESHOLDS = (0.9, 0.95, 0.99)
_RISK = 0.05


@dataclass(frozen=True, slots=True)
class Audit:
    p_error: float  # as it was before anybody answered
    weight: float
    is_error: bool


def accepted_threshold(audits: Sequence[Audit], max_error: float) -> float | None:
    """The lowest threshold at which, with 95% confidence, at most `max_error` of the guesses are wrong."""
    for threshold in _THRESHOLDS:
        above = [audit for audit in audits if audit.p_error >= threshold]
        total = sum(audit.weight for audit in above)
        if not total:
            continue
        # Clopper and Pearson's bound, on Kish's effective sample size.
        size = total**2 / sum(audit.weight**2 for audit in above)
        wrong = size * sum(audit.weight for audit in above if not audit.is_error) / total
        if wrong < size and betaincinv(wrong + 1, size - wrong, 1 - _RISK / len(_THRESHOLDS)) <= max_error:
            return threshold
    return None
