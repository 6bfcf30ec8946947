"""A detector's precision and recall, from blind audits. docs/detector-quality.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from flywheel.statistics.intervals import TAIL, Rate
from flywheel.statistics.population import Draw, Floats, Integers, Mask, Outcome, Population
from flywheel.statistics.weights import weigh


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditSample:
    """One element for each step that speaks for the traffic."""

    steps: Integers  # their places in the population
    weight: Floats  # the steps of the traffic that each stands for
    conversation: Integers
    outcome: Integers
    is_audit: Mask  # or else it stands in for a later audit that could not pick it

    def only(self, kept: Mask) -> "AuditSample":
        return AuditSample(**{name: getattr(self, name)[kept] for name in self.__slots__})


@dataclass(frozen=True, slots=True, kw_only=True)
class Quality:
    precision: Rate
    recall: Rate
    audited: int  # this and the rest are unweighted counts of audits with a verdict
    flagged: int
    faults: int
    flagged_faults: int


def audit_sample(population: Population, draws: Sequence[Draw]) -> AuditSample:
    """The rate's weights, but a targeted pick, whose reviewer saw the findings, does not share in the audit's.

    It keeps the weight that later audits owe it. Without that, they would miss the very steps that detectors flag.
    """
    weights = weigh(population, draws, blind=True)
    is_audit = np.zeros(len(population.weight), bool)
    for draw in draws:
        is_audit[draw.steps[draw.is_audit]] = True
    weight = population.weight * (weights.expansion + weights.unrepresented)
    # No audit can pick a step that a rule has labelled.
    steps = np.flatnonzero((weight > 1e-9) & (weights.audited > 0) & ~population.by_rule)
    return AuditSample(
        steps=steps,
        weight=weight[steps],
        conversation=population.conversation[steps],
        outcome=population.outcome[steps],
        is_audit=is_audit[steps],
    )


def quality(sample: AuditSample, is_flagged: Mask, chance_read: Floats | None = None) -> Quality:
    """`chance_read` is for a detector that reads a sample: each step's chance of being in it, or 0 if it is not."""
    if chance_read is not None:
        is_read = chance_read > 0
        sample, is_flagged = sample.only(is_read), is_flagged[is_read]
        sample = replace(sample, weight=sample.weight / chance_read[is_read])
    is_fault, is_sound = sample.outcome == Outcome.FAULT, sample.outcome == Outcome.OK
    is_open, found = ~is_fault & ~is_sound, is_flagged & is_fault
    counted = sample.is_audit & ~is_open
    return Quality(
        precision=_share(sample, found, is_flagged & is_sound, is_flagged & is_open, is_flagged & is_open),
        recall=_share(sample, found, ~is_flagged & is_fault, is_flagged & is_open, ~is_flagged & is_open),
        audited=int(counted.sum()),
        flagged=int((counted & is_flagged).sum()),
        faults=int((counted & is_fault).sum()),
        flagged_faults=int((counted & found).sum()),
    )


def _share(sample: AuditSample, hits: Mask, misses: Mask, maybe_hits: Mask, maybe_misses: Mask) -> Rate:
    """The weighted share of hits. A step with no verdict counts against each bound."""
    if not ((hits | misses) & sample.is_audit).any():
        return Rate()
    estimate = float(sample.weight @ hits / (sample.weight @ (hits | misses)))
    low = _lower_bound(sample, hits, misses | maybe_misses)
    high = 1 - _lower_bound(sample, misses, hits | maybe_hits)
    return Rate(estimate, min(low, estimate), max(high, estimate))


def _lower_bound(sample: AuditSample, hits: Mask, misses: Mask) -> float:
    """A beta quantile on the effective sample size. With equal weights, it is Clopper and Pearson's bound.

    As in the rate's interval, it allows for one more miss at the greatest weight.
    """
    if not hits.any():
        return 0.0
    extra = sample.weight.max()
    total = sample.weight @ (hits | misses) + extra
    share = sample.weight @ hits / total
    residuals = sample.weight * (hits * (1 - share) - misses * share)
    # A detector tends to be right or wrong about a whole conversation.
    together = np.bincount(np.unique(sample.conversation, return_inverse=True)[1], residuals)
    variance = (max(residuals @ residuals, together @ together) + (extra * share) ** 2) / total**2
    size = share * (1 - share) / variance
    return float(betaincinv(share * size, (1 - share) * size, TAIL))
