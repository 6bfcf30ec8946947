"""The labelled steps that sets and fine-tuning data are made from."""

from collections.abc import Iterator

from flywheel.core.progress import progress
from flywheel.records import Gap, Label, Step
from flywheel.store.labels import current_labels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace


def labelled_steps(workspace: Workspace) -> Iterator[tuple[Step, Label]]:
    """Steps that a person judged, or that a rule proved faulty. The model's guesses are not among them."""
    query = """SELECT step_id, conversation_id FROM steps JOIN current_labels USING (step_id)
               WHERE (source = 'person' AND verdict = 'ok') OR (source != 'model' AND verdict = 'error')"""
    with workspace.store.reading() as connection:
        conversations = dict(connection.execute(query).fetchall())
        labels = current_labels(connection, conversations)
    with progress("Reading labelled steps", "steps", total=len(labels)) as bar:
        for batch in conversation_batches(workspace.store, set(conversations.values())):
            for step in (step for steps in batch for step in steps if step.id in labels):
                bar.update()
                yield step, labels[step.id]


def cannot_replay(step: Step, label: Label) -> bool:
    """Whether a gap hides the question, or the answer that the label is about. Tool results are not needed."""
    is_corrected = label.verdict == "error" and label.correction is not None
    needed = {Gap.HISTORY, Gap.TOOLS} | (set() if is_corrected else {Gap.OUTPUT, Gap.ARGUMENTS})
    return not step.messages or step.tools is None or not needed.isdisjoint(step.gaps)
