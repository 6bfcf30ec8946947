"""Clusters of faults that the traffic did not have before."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from flywheel.insights.view import View
from flywheel.labelling.cluster_report import is_new
from flywheel.store.draws import time_at


@dataclass(frozen=True, slots=True)
class NewCluster:
    id: str
    error_class: str
    check: str
    conversations: int
    first_seen: datetime


def new_clusters(view: View) -> list[NewCluster]:
    """Going by the time of their steps, and not of labelling, so that labelling again makes nothing new.

    Among many rare and old causes, some first show up late by chance. So a cluster counts only if that is an unlikely
    reason for all its conversations to lie in the part of the traffic that came after its first.
    """
    index, table, settings = view.index, view.index.faults, view.workspace.settings.rollout
    found = []
    for code, name in enumerate(table.clusters.names):
        if not (facts := table.facts.get(name)) or (first := table.first_of_cluster[code]) >= index.size:
            continue
        first_seen = time_at(index.time[first])
        if not is_new(first_seen, index.span.since, index.span.until):
            continue
        conversations = len(np.unique(index.conversation[table.step[table.clusters.has(name, slice(None))]]))
        chance = float(index.weight[first:].sum() / index.weight.sum()) ** (conversations - 1)
        is_unlikely = chance * len(table.facts) < settings.false_alarm_rate
        if conversations >= settings.new_cluster_conversations and is_unlikely:
            error_class = view.taxonomy.current_name(facts.error_class)
            found.append(NewCluster(name, error_class, facts.check, conversations, first_seen))
    return sorted(found, key=lambda cluster: -cluster.conversations)
