"""One conversation, with all that has been said of its steps."""

from dataclasses import dataclass

from flywheel.insights.view import View
from flywheel.records import Judgement, Label, Prelabel, Step
from flywheel.review.status import record_links
from flywheel.store.judgements import read_judgements
from flywheel.store.labels import current_labels, labels_by_people
from flywheel.store.listing import conversation_of
from flywheel.store.prelabels import read_prelabels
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
    """By its own id or by one of its steps', whatever the filters."""
    with view.reading() as connection:
        name = conversation_of(connection, name) or name
        steps = read_conversations(connection, [name]).get(name)
        if not steps:
            return []
        ids = [step.id for step in steps]
        labels, votes = current_labels(connection, ids), labels_by_people(connection, ids)
        judgements = read_judgements(connection, [name])
        prelabels = read_prelabels(connection, ids)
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
