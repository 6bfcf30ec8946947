"""Fitting the shipped scores to one workspace: its base rate, and a refit once people have answered."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from flywheel.detectors.model import Floats

_BASE_RATES = (0.001, 0.4)
_PRIOR_RATE, _PRIOR_STEPS = 0.05, 40
_TRUST_IN_UNLABELLED = 2.0  # the precision, in log odds, of the base rate that scores alone give
_MIN_OF_EACH_VERDICT = 10
_FOLDS = 5
_SIGNAL_RIDGE, _CHECK_RIDGE, _NEIGHBOUR_RIDGE = 75.0, 1.0, 3.0
_NEAR = 0.6  # the cosine from which a reviewed step counts as a neighbour
_COMPARED_TOGETHER = 256  # steps, each with every reviewed one


@dataclass(frozen=True)
class Evidence:
    """Steps as a refit sees them, one a row."""

    conversations: NDArray[np.int64]  # hashes of their ids
    scores: Floats
    signals: Floats
    checks: NDArray[Any]  # a set of names in each
    vectors: Floats

    @classmethod
    def of(
        cls,
        conversation_ids: Sequence[str],
        scores: Sequence[float],
        signals: Floats,
        checks: Sequence[Sequence[str]],
        vectors: Floats,
    ) -> "Evidence":
        hashes = np.array([zlib.crc32(name.encode()) for name in conversation_ids], np.int64)
        return cls(hashes, np.array(scores), signals, np.array([frozenset(names) for names in checks]), vectors)

    def __getitem__(self, rows: NDArray[Any]) -> "Evidence":
        return Evidence(*(column[rows] for column in vars(self).values()))


def base_logit(
    call_scores: Floats, conversations: Sequence[str], reviewed_scores: Floats, is_error: NDArray[np.bool_]
) -> float:
    """The log odds that a call in this workspace is faulty.

    Scores are likelihood ratios, so the rate has a likelihood with no labels at all. Labels then correct it. Picking
    steps for review by their score does not bias this, since each label is explained given its score.
    """
    # Each conversation has one vote, or a few endless loops would raise the risk of every other step.
    sizes = Counter(conversations)
    votes = np.array([1 / sizes[name] for name in conversations])
    return labelled_base(unlabelled_base(call_scores, votes), reviewed_scores, is_error)


def unlabelled_base(call_scores: Floats, votes: Floats) -> float:
    def unlabelled_loss(base: float) -> float:
        prior = _PRIOR_STEPS * (_PRIOR_RATE * log_expit(base) + (1 - _PRIOR_RATE) * log_expit(-base))
        return -float(votes @ np.logaddexp(log_expit(-base), log_expit(base) + call_scores) + prior)

    return float(minimize_scalar(unlabelled_loss, bounds=logit(_BASE_RATES)).x)


def labelled_base(guess: float, reviewed_scores: Floats, is_error: NDArray[np.bool_]) -> float:
    def labelled_loss(base: float) -> float:
        return float(_losses(reviewed_scores + base, is_error).sum() + _TRUST_IN_UNLABELLED / 2 * (base - guess) ** 2)

    return float(minimize_scalar(labelled_loss, bounds=(-12, 6)).x)


class Refit:
    """A ridge correction to the shipped score, from the signals, the checks and the labels of similar steps."""

    def __init__(
        self, reviewed: Evidence, is_error: NDArray[np.bool_], base: float, weights: Floats | None = None
    ) -> None:
        """`weights` are those of an earlier refit to the same steps."""
        self._reviewed, self._base = reviewed, base
        self._checks = sorted(frozenset().union(*reviewed.checks))
        self._mean, self._spread = reviewed.signals.mean(axis=0), reviewed.signals.std(axis=0) + 0.1
        p = expit(reviewed.scores + base)
        self._residuals, self._variances = is_error - p, p * (1 - p)
        ridge = np.array(
            [_TRUST_IN_UNLABELLED, 10, _NEIGHBOUR_RIDGE]
            + [_SIGNAL_RIDGE] * len(self._mean)
            + [_CHECK_RIDGE] * len(self._checks)
        )
        if weights is None:
            weights = ridge_logistic(self._design(reviewed), is_error, reviewed.scores + base, ridge)
        self.weights = weights

    def logits(self, steps: Evidence) -> Floats:
        return np.asarray(steps.scores + self._base + self._design(steps) @ self.weights)

    def _design(self, steps: Evidence) -> Floats:
        raised = np.array([[name in names for name in self._checks] for names in steps.checks], float)
        standard = ((steps.signals - self._mean) / self._spread).clip(-4, 4)
        parts = np.array_split(np.arange(len(raised)), 1 + len(raised) // _COMPARED_TOGETHER)
        neighbours = np.concatenate([self._neighbours(steps[rows]) for rows in parts])
        return np.column_stack([np.ones(len(raised)), steps.scores.clip(-5, 5), neighbours, standard, raised])

    def _neighbours(self, steps: Evidence) -> Floats:
        """By how much, in log odds, similar reviewed steps of other conversations were worse than expected."""
        closeness = np.maximum((steps.vectors @ self._reviewed.vectors.T - _NEAR) / (1 - _NEAR), 0)
        closeness *= closeness * (steps.conversations[:, None] != self._reviewed.conversations)
        return np.asarray((closeness @ self._residuals / (closeness @ self._variances + 0.3)).clip(-4, 4))


def guarded_refit(reviewed: Evidence, is_error: NDArray[np.bool_], base: float) -> Refit | None:
    """A refit, if on conversations that it has not seen its loss is lower by more than a standard error."""
    folds = reviewed.conversations % _FOLDS
    if min(is_error.sum(), (~is_error).sum()) < _MIN_OF_EACH_VERDICT or len(set(folds)) < _FOLDS:
        return None
    gains = _losses(reviewed.scores + base, is_error)
    for fold in range(_FOLDS):
        unseen = folds == fold
        logits = Refit(reviewed[~unseen], is_error[~unseen], base).logits(reviewed[unseen])
        gains[unseen] -= _losses(logits, is_error[unseen])
    by_conversation = np.bincount(np.unique(reviewed.conversations, return_inverse=True)[1], gains)
    is_better = by_conversation.mean() > by_conversation.std() / np.sqrt(len(by_conversation) - 1)
    return Refit(reviewed, is_error, base) if is_better else None


def ridge_logistic(design: Floats, is_error: NDArray[np.bool_], offsets: Floats, ridge: Floats) -> Floats:
    """Logistic regression by damped Newton steps. scikit-learn's takes no offsets, and only one penalty."""
    weights = np.zeros(len(ridge))
    for _ in range(30):
        p = expit(offsets + design @ weights)
        gradient = design.T @ (is_error - p) - ridge * weights
        change = np.linalg.solve((design.T * (p * (1 - p))) @ design + np.diag(ridge), gradient)
        weights += change / max(1, np.abs(change).max())
        if np.abs(change).max() < 1e-3:
            break
    return weights


def _losses(logits: Floats, is_error: NDArray[np.bool_]) -> Floats:
    return np.asarray(-log_expit(np.where(is_error, logits, -logits)))
