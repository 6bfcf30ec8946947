"""Which steps are in a cluster, and for what cause."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from flywheel.core.taxonomy import Taxonomy
from flywheel.core.text import content_words
from flywheel.detectors.causes import brief
from flywheel.detectors.checks import FLAGGED, REVIEWED, SCORE_ONLY
from flywheel.labelling.caches import cached_vectors
from flywheel.labelling.clustering import Cause, assign
from flywheel.records import Label
from flywheel.store import prelabels
from flywheel.store.prelabels import StepEstimate
from flywheel.workspace import Workspace

_MIN_NOTE_WORDS = 3  # "wrong" and "see above" name no cause


def cluster_steps(
    workspace: Workspace, steps: Sequence[StepEstimate], answers: Mapping[str, Label], taxonomy: Taxonomy
) -> tuple[list[list[StepEstimate]], int]:
    """Set the members' clusters. Gives the groups whose answers speak for each other, and how many clusters are new.

    A note moves a step to another cluster, but not to another group: a group that lost its faults would look sound.
    """
    members: list[tuple[StepEstimate, Cause, Cause]] = []
    founders: dict[Cause, StepEstimate] = {}
    for step in steps:
        answer = answers.get(step.step_id)
        # A reviewed member stays whatever the answer, or a cluster would look purer than it is.
        step.is_suspect = step.is_evident or step.p_error >= FLAGGED or bool(answer and step.was_suspect)
        if step.is_suspect or (answer and answer.verdict == "error"):
            found = _found_cause(step, answer, taxonomy)
            noted = _noted_cause(found, answer, taxonomy)
            members.append((step, found, noted))
            founders.setdefault(found, step)
            founders.setdefault(noted, step)
    with workspace.store.reading() as connection:
        known = prelabels.read_known_causes(connection)
    vectors = cached_vectors(workspace, {cause.text: step.conversation_id for cause, step in founders.items()})
    cluster_of = assign({cause: step.step_id for cause, step in founders.items()}, known, vectors)
    groups = defaultdict(list)
    for step, found, noted in members:
        groups[cluster_of[found]].append(step)
        step.error_class, step.check_name = found.error_class, found.check_name
        step.cluster_id, step.cause, step.cause_key = cluster_of[noted], noted.reason, noted.key
    return list(groups.values()), len({step.cluster_id for step, *_ in members} - set(known.values()))


def _found_cause(step: StepEstimate, answer: Label | None, taxonomy: Taxonomy) -> Cause:
    error_class, check = step.error_class, step.check_name
    if answer and not step.is_suspect:
        error_class, check = answer.classes[0] if answer.classes else error_class, REVIEWED
    if not taxonomy.blames_model(error_class):
        return Cause(error_class, check, step.subject)
    return Cause(error_class, check, step.subject, step.cause, step.is_policy)


def _noted_cause(found: Cause, answer: Label | None, taxonomy: Taxonomy) -> Cause:
    """A person's note explains a fault that no detector does."""
    if found.reason or found.check_name not in (SCORE_ONLY, REVIEWED) or not answer or answer.verdict != "error":
        return found
    note = brief(answer.note or "")
    is_the_models = all(map(taxonomy.blames_model, answer.classes))
    return replace(found, reason=note) if is_the_models and len(content_words(note)) >= _MIN_NOTE_WORDS else found
