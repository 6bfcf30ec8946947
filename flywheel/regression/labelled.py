"""The labelled steps that sets and fine-tuning data are made from."""

from collections.abc import Collection, Iterator
from itertools import takewhile

from flywheel.core.markers import lacks_result
from flywheel.core.progress import progress
from flywheel.records import Gap, Label, Step
from flywheel.store.case_sources import conversations_of_labelled_steps
from flywheel.store.labels import current_labels
from flywheel.store.steps import conversation_batches
from flywheel.workspace import Workspace


def labelled_steps(workspace: Workspace, among: Collection[str] | None = None) -> Iterator[tuple[Step, Label]]:
    """Steps that a person judged, or that a rule proved faulty. The model's guesses are not among them."""
    with workspace.store.reading() as connection:
        conversations = conversations_of_labelled_steps(connection, among)
        labels = current_labels(connection, conversations)
    with progress("Reading labelled steps", "steps", total=len(labels)) as bar:
        for batch in conversation_batches(workspace.store, set(conversations.values())):
            for step in (step for steps in batch for step in steps if step.id in labels):
                bar.update()
                yield step, labels[step.id]


def cannot_replay(step: Step, label: Label) -> bool:
    """Whether a gap hides the question, or the answer that the label is about. Tool results are not needed."""
    is_corrected = label.verdict == "error" and label.correction is not None
    needed = {Gap.HISTORY, Gap.TOOLS, Gap.MEDIA} | (set() if is_corrected else {Gap.OUTPUT, Gap.ARGUMENTS})
    if not step.messages or step.tools is None or not needed.isdisjoint(step.gaps):
        return True
    # No candidate can make a call that is not on offer, or answer from what the provider's search never showed us.
    names = [tool.name for tool in step.tools]
    expects_other_tool = label.verdict == "ok" and any(call.name not in names for call in step.calls)
    turn = takewhile(lambda message: message.role != "user", reversed(step.messages))
    return expects_other_tool or len(set(names)) < len(names) or any(map(lacks_result, turn))
