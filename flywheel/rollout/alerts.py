"""Alerts on live traffic: a version that should be rolled back, and a new cluster. Each is raised once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from flywheel.core.clock import now
from flywheel.detectors.checks import CHECKS
from flywheel.insights.live import Insights
from flywheel.insights.view import View
from flywheel.labelling.cluster_report import is_new
from flywheel.regression.cases import digest
from flywheel.regression.outbox import Alert, deliver_alerts, keep_alerts, read_alerts
from flywheel.rollout.comparison import compare
from flywheel.rollout.pairing import find_pairs
from flywheel.rollout.wording import headline, reasons
from flywheel.store.draws import time_at
from flywheel.workspace import Workspace

# Names of services and versions come from the traffic. Only one that reads as an identifier leaves the store.
_IDENTIFIER = re.compile(r"(?!.*://)[\w.:/+-]{1,100}", re.ASCII)
_WITHHELD = "(name withheld)"


def raise_alerts(workspace: Workspace) -> int:
    """Raise what is due and say how many, and deliver every alert that waits."""
    view, known = Insights(workspace).view(), read_alerts(workspace)
    raised = keep_alerts(workspace, [*_rollbacks(view, known), *_clusters(view, known)])
    deliver_alerts(workspace)
    return raised


def _rollbacks(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    for pair in find_pairs(view):
        subject = digest([pair.dimension, pair.service, pair.new])
        if not pair.is_live or not pair.can_alert or any(alert.subject == subject for alert in known):
            continue
        found = compare(view, replace(pair, old=_plain(pair.old), new=_plain(pair.new)))
        if found.verdict == "past_threshold":
            place = f"Service: {pair.service}. " if _IDENTIFIER.fullmatch(pair.service) else ""
            how = "Side by side" if found.footing == "side_by_side" else "Conversations"
            lines = [*reasons(found), f"{place}{how} since {found.since:%Y-%m-%d %H:%M} UTC."]
            yield Alert(kind="rollback", subject=subject, raised_at=now(), title=headline(found), lines=lines)


def _clusters(view: View, known: Sequence[Alert]) -> Iterator[Alert]:
    facts = view.index.faults.facts
    for cluster, conversations, first_seen in _new_clusters(view):
        error_class, check = view.taxonomy.current_name(facts[cluster].error_class), facts[cluster].check
        cause = f"{error_class} {check}"
        # Erasing the step that founded a cluster may give it another id.
        is_renamed = any(
            alert.cause == cause and alert.raised_at >= first_seen and alert.subject not in facts for alert in known
        )
        if is_renamed or any(alert.subject == cluster for alert in known):
            continue
        name = CHECKS[check].title if check in CHECKS else f"Flagged by {_plain(check)}"
        lines = [
            f"Class {error_class}, in {conversations:,} stored conversations since "
            f"{first_seen:%Y-%m-%d %H:%M} UTC, and in none before. Its steps may not have been reviewed yet."
        ]
        title = f"New cluster: {name[0].lower()}{name[1:]}"
        yield Alert(kind="new_cluster", subject=cluster, cause=cause, raised_at=now(), title=title, lines=lines)


def _new_clusters(view: View) -> list[tuple[str, int, datetime]]:
    """The id, conversations and first time of each cluster that the traffic did not have before, largest first.

    The time is that of its steps, so labelling again makes nothing new. Among many rare and old causes, some first
    show up late by chance. So a cluster counts only if chance is unlikely to put all its conversations that late.
    """
    index, table, settings = view.index, view.index.faults, view.workspace.settings.rollout
    found = []
    for code, name in enumerate(table.clusters.names):
        if name not in table.facts or (first := table.first_of_cluster[code]) >= index.size:
            continue
        first_seen = time_at(index.time[first])
        if not is_new(first_seen, index.span.since, index.span.until):
            continue
        conversations = len(np.unique(index.conversation[table.step[table.clusters.has(name, slice(None))]]))
        chance = float(index.weight[first:].sum() / index.weight.sum()) ** (conversations - 1)
        is_unlikely = chance * len(table.facts) < settings.false_alarm_rate
        if conversations >= settings.new_cluster_conversations and is_unlikely:
            found.append((name, conversations, first_seen))
    return sorted(found, key=lambda cluster: -cluster[1])


def _plain(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else _WITHHELD
