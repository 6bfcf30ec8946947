"""How review is going, from the store alone: the queues, the annotators' agreement, and links to records."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

from flywheel.review.reviewer import FIRST_QUEUES, Queue, open_reviewer
from flywheel.review.tasks import open_tasks
from flywheel.store.labels import disputed_count, reviewed_count, votes_by_step
from flywheel.store.review_tasks import sent_tasks
from flywheel.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Agreement:
    labels: int
    pairs: int  # of two people's verdicts on one step
    share: float | None  # of the pairs that agree
    kappa: float | None  # the share beyond chance; undefined while all verdicts are the same


@dataclass(frozen=True, slots=True)
class AgreementReport:
    overall: Agreement
    by_annotator: dict[str, Agreement]
    unsettled: int  # steps that wait for a tie-break


def review_status(workspace: Workspace) -> dict[str, int]:
    """Counts as of the last pull: steps that people reviewed, and the tasks that wait in each queue."""
    with workspace.store.reading() as connection:
        waiting = Counter(item.queue for item in open_tasks(connection))
        reviewed = reviewed_count(connection)
        halfway = sum(task.queue == Queue.DOUBLE and task.answers == 1 for task in sent_tasks(connection))
    return {
        "reviewed": reviewed,
        "awaiting_review": waiting[Queue.REVIEW],
        "awaiting_second_review": halfway,
        "awaiting_tie_break": waiting[Queue.TIE_BREAK],
        "awaiting_correction": waiting[Queue.CORRECTION],
        "awaiting_alternative": waiting[Queue.ALTERNATIVE],
    }


def record_links(workspace: Workspace, step_ids: Collection[str]) -> dict[str, str]:
    """The page of each of these steps that has a record, while the server has an address."""
    with workspace.store.reading() as connection:
        tasks = [task for task in sent_tasks(connection, step_ids) if task.queue in FIRST_QUEUES]
    reviewer = open_reviewer(workspace)
    return {
        task.step_id: link
        for task in tasks
        if (link := reviewer.link(task.dataset, task.step_id, task.answers >= Queue(task.queue).answers_needed))
    }


def agreement(workspace: Workspace) -> AgreementReport:
    """Only first opinions count, since whoever breaks a tie has seen the others."""
    with workspace.store.reading() as connection:
        steps, unsettled = votes_by_step(connection), disputed_count(connection)
    labels = Counter(author for votes in steps for author, _ in votes)
    pairs = [pair for votes in steps for pair in combinations(votes, 2)]
    by_annotator = {
        name: _agreement(count, [(one[1], other[1]) for one, other in pairs if name in (one[0], other[0])])
        for name, count in sorted(labels.items())
    }
    overall = _agreement(labels.total(), [(one[1], other[1]) for one, other in pairs])
    return AgreementReport(overall, by_annotator, unsettled)


def _agreement(labels: int, pairs: Sequence[tuple[str, str]]) -> Agreement:
    """Fleiss's kappa over pairs, which unlike Cohen's does not need the same two people on every step."""
    if not pairs:
        return Agreement(labels, 0, None, None)
    share = sum(one == other for one, other in pairs) / len(pairs)
    verdicts = Counter(verdict for pair in pairs for verdict in pair)
    chance = sum((count / verdicts.total()) ** 2 for count in verdicts.values())
    return Agreement(labels, len(pairs), share, (share - chance) / (1 - chance) if len(verdicts) > 1 else None)
