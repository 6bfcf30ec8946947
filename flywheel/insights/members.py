"""What the steps of each cluster have in common, over all stored traffic."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flywheel.core.taxonomy import Taxonomy
from flywheel.labelling.cluster_report import Members
from flywheel.store.draws import time_at


@dataclass(frozen=True, slots=True)
class Origin:
    members: Members
    first_seen: datetime


def origins(
    causes: Iterable[dict[str, Any]], labelled: Iterable[tuple[str, list[str], int]], taxonomy: Taxonomy
) -> dict[str, Origin]:
    """From the rows of `store.faults.read_members`."""
    found: dict[str, Origin] = {}
    current_name = taxonomy.current_name
    for row in causes:
        if row["cluster_id"] not in found:
            found[row["cluster_id"]] = Origin(Members(), time_at(row["first_time"]))
        if row["found_class"] is None:  # it waits to be examined again
            continue
        members, conversations = found[row["cluster_id"]].members, row["conversations"]
        members.guessed[current_name(row["error_class"])] += row["steps"]
        members.checks[row["check_name"], current_name(row["found_class"])] += conversations
        members.subjects[row["subject"]] += conversations
        if row["cause"]:
            (members.sentences if row["is_policy"] else members.reasons)[row["cause"]] += conversations
    for cluster_id, classes, steps in labelled:
        found[cluster_id].members.labelled.update(dict.fromkeys(map(current_name, classes), steps))
    return {cluster_id: origin for cluster_id, origin in found.items() if origin.members.checks}
