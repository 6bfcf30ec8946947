"""Whether a cluster shrank from one prompt version or model to the next."""

from dataclasses import dataclass

import numpy as np

from flywheel.insights.filters import Scope
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import Trend, trend_of

_FOUND = 0.5  # the p_error at which a step joins a cluster with no person's label
_SHOWN = 6


@dataclass(frozen=True, slots=True)
class Release:
    prompt_version: str
    model: str
    steps: int
    faults: int
    share: float  # of the real traffic's steps
    trend: Trend | None  # against the release before


def releases(view: View, cluster_id: str) -> list[Release]:
    """The newest pairs of a prompt version and a model, in the order that they appeared.

    Faults that only people found are left out, or a release that nobody has reviewed would seem to have mended them.
    """
    index = view.index
    steps = view.steps[np.isfinite(index.p_error[view.steps])]
    members = index.faults.step[index.faults.within(Scope(cluster_id=cluster_id), view.fault_rows)]
    members, weight = members[index.p_error[members] >= _FOUND], index.weight
    if (index.unjudged_p_error[members] < _FOUND).any():
        # The judge finds some of them, and only its random picks measure every release alike.
        weight = weight / np.where(index.judge_chance > 0, index.judge_chance, np.inf)
        steps = steps[weight[steps] > 0]
    is_fault = np.isin(steps, members)
    if not is_fault.any():
        return []
    prompts, models = index.names["prompt_version"], index.names["model"]
    codes = prompts.codes[steps].astype(np.int64) * len(models.values) + models.codes[steps]
    found, earlier = [], (0.0, 0.0, 0.0)
    for first in np.sort(np.unique(codes, return_index=True)[1])[-_SHOWN:]:
        own, faults = steps[codes == codes[first]], steps[(codes == codes[first]) & is_fault]
        size, traffic = float(weight[faults].sum()), float(weight[own].sum())
        squares = float((np.bincount(index.conversation[faults], weight[faults]) ** 2).sum())
        trend = trend_of(size, size + earlier[0], squares + earlier[1], traffic, earlier[2])
        names = prompts.of(steps[first])[0], models.of(steps[first])[0]
        found.append(Release(*names, len(own), len(faults), size / traffic if traffic else 0, trend))
        earlier = size, squares, traffic
    return found
