"""One conversation, with all that has been said of its steps."""

import json
from dataclasses import dataclass

import numpy as np

from flywheel.insights.columns import array
from flywheel.insights.view import View
from flywheel.records import Finding, Judgement, Label, Prelabel, Step
from flywheel.review.status import record_links
from flywheel.store.bulk_reads import key_of
from flywheel.store.judgements import read_judgements
from flywheel.store.labels import current_labels, labels_by_people
from flywheel.store.steps import read_conversations


@dataclass(frozen=True, slots=True)
class ReviewedStep:
    step: Step
    prelabel: Prelabel | None
    label: Label | None  # its source says whose it is
    votes: list[Label]  # each person's first opinion
    link: str | None  # to its record in the review tool
    judgement: Judgement | None  # None unless the judge has read it


def conversation(view: View, name: str) -> list[ReviewedStep]:
    """By its own id or by one of its steps', whatever the filters. Steps and labels come straight from the store."""
    table = view.index.tables.steps
    with view.workspace.store.reading() as connection:
        key = key_of(connection, name)
        named = np.flatnonzero(array(table["key"]) == key)
        if len(named):
            name, key = table["conversation_id"][named[0]].as_py(), table["conversation"][named[0]].as_py()
        steps = read_conversations(connection, [name]).get(name)
        if not steps:
            return []
        ids = [step.id for step in steps]
        labels, votes = current_labels(connection, ids), labels_by_people(connection, ids)
        judgements = read_judgements(connection, [name])
    places = np.flatnonzero(array(table["conversation"]) == key)
    prelabels = {
        step_id: Prelabel(
            step_id,
            p_error,
            tuple(Finding(**finding) for finding in json.loads(note["findings"] or "[]")),
            note["error_class"],
            note["cluster_id"],
        )
        for step_id, p_error, note in zip(
            table["step_id"].take(places).to_pylist(),
            view.index.p_error[places].tolist(),
            view.index.notes(places).to_pylist(),
            strict=True,
        )
        if not np.isnan(p_error)
    }
    links = record_links(view.workspace, ids)
    return [
        ReviewedStep(
            step,
            prelabels.get(step.id),
            labels.get(step.id),
            votes.get(step.id, []),
            links.get(step.id),
            judgements.get(step.id),
        )
        for step in steps
    ]
