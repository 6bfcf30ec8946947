"""Small populations, and reviewers who know the truth."""

import numpy as np

from flywheel.statistics.design import Hints, choose
from flywheel.statistics.intervals import step_rate
from flywheel.statistics.population import Outcome, Population
from flywheel.statistics.verdict import judge
from flywheel.statistics.weights import weigh


def population(size, **fields):
    zeros = {name: np.zeros(size, dtype=np.int64) for name in ("time", "stored_at", "outcome", "draws_before_label")}
    defaults = {
        "weight": np.ones(size),
        "conversation": np.arange(size),
        "made_call": np.ones(size, dtype=bool),
        "by_rule": np.zeros(size, dtype=bool),
    }
    return Population(**zeros | defaults | fields)


def first(steps, size):
    """The steps that had arrived earlier. Labels given to them show in `steps` too."""
    return Population(**{name: getattr(steps, name)[:size] for name in Population.__slots__})


def draw(steps, draws, budget, seed=0, audit_share=0.5, unit="steps", **hints):
    size = len(steps.weight)
    codes = {name: np.zeros(size, dtype=np.int64) for name in ("cluster", "tool", "duplicate")}
    hints = Hints(**{"p_error": np.full(size, np.nan)} | codes | hints)
    random = np.random.default_rng([seed, len(draws)])
    draws.append(choose(steps, draws, hints, budget=budget, since=0, audit_share=audit_share, random=random, unit=unit))
    return draws[-1]


def answer(steps, chosen, is_fault=None):
    steps.outcome[chosen] = Outcome.OK if is_fault is None else np.where(is_fault[chosen], Outcome.FAULT, Outcome.OK)


def look(steps, draws, target=0.01):
    everything, weights = np.arange(len(steps.weight)), weigh(steps, draws)
    rate = step_rate(steps, weights, everything)
    return rate, judge(steps, weights, everything, rate, target)
