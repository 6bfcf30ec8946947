"""Models or prompt versions side by side in live traffic."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.special import ndtri

from flywheel.insights.mirror import Mirror
from flywheel.insights.questions import Dimension
from flywheel.insights.rates import groups, rows_of
from flywheel.insights.view import View
from flywheel.labelling.policy import load_policy
from flywheel.statistics.intervals import CONFIDENCE, Rate
from flywheel.statistics.population import Integers
from flywheel.store.draws import time_at


@dataclass(frozen=True, slots=True)
class Share:
    """Of the conversations that sampling kept whole, weighted, with Wilson's interval."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    count: int = 0
    conversations: int = 0
    trials: float = 0  # the unweighted conversations that would give as much evidence (Kish)


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    name: str
    steps: int
    steps_with_calls: int
    first_seen: datetime  # within the view
    last_seen: datetime
    reviewed: int
    faults: int
    rate: Rate  # from people's and rules' labels
    prelabel_estimate: float | None  # the labeller's guess of the rate
    retries: Share  # the labeller found that the user corrected it or was dissatisfied, of those that it has read
    hand_overs: Share  # it called a tool that passes the conversation to a person


def versions(view: View, dimension: Dimension, names: Collection[str] | None = None) -> list[Version]:
    """The latest to appear first. A conversation counts under each version that served it, for that version's steps."""
    mirror, policy, tools = view.mirror, load_policy(view.workspace), view.mirror.names["tool"]
    hands_over = np.array([any(map(policy.hands_over, value)) for value in tools.values], bool)
    wanted = [(name, steps) for name, steps in groups(view, dimension) if names is None or name in names]
    found = []
    for (name, steps), row in zip(wanted, rows_of(view, wanted), strict=True):
        prelabelled = steps[~np.isnan(mirror.p_error[steps])]
        found.append(
            Version(
                name=name,
                steps=len(steps),
                steps_with_calls=int(np.count_nonzero(mirror.made_call[steps])),
                first_seen=time_at(mirror.time[steps[0]]),
                last_seen=time_at(mirror.time[steps[-1]]),
                reviewed=row["reviewed"],
                faults=row["faults"],
                rate=Rate(row["estimate"], row["low"], row["high"]),
                prelabel_estimate=_guess(mirror, prelabelled[mirror.is_complete[prelabelled]]),
                retries=_share(mirror, prelabelled, steps[mirror.was_retried[steps]]),
                hand_overs=_share(mirror, steps, steps[hands_over.take(tools.codes[steps])]),
            )
        )
    return sorted(found, key=lambda version: version.first_seen, reverse=True)


def _guess(mirror: Mirror, steps: Integers) -> float | None:
    """As in the error rate, a step that made no call joins the denominator only as far as it is a fault."""
    weight, p_error = mirror.weight[steps], mirror.p_error[steps]
    total = np.einsum("i,i", weight, np.maximum(p_error, mirror.made_call[steps]))
    return float(np.einsum("i,i", weight, p_error) / total) if mirror.made_call[steps].any() else None


def _share(mirror: Mirror, steps: Integers, hits: Integers) -> Share:
    served, hit = np.zeros((2, mirror.conversations), bool)
    served[mirror.conversation[steps]] = hit[mirror.conversation[hits]] = True
    served &= mirror.conversation_weight > 0
    weight, hit = mirror.conversation_weight[served], hit[served]
    if not len(weight):
        return Share()
    share, trials = float(weight[hit].sum() / weight.sum()), float(weight.sum() ** 2 / np.square(weight).sum())
    pull = float(ndtri((1 + CONFIDENCE) / 2)) ** 2 / trials
    middle, reach = share + pull / 2, (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    low, high = max(0, (middle - reach) / (1 + pull)), min(1, (middle + reach) / (1 + pull))
    return Share(share, min(low, share), max(high, share), int(hit.sum()), len(weight), trials)
