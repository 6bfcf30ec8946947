"""Which steps are in a cluster, and for what cause."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flywheel.core.taxonomy import Taxonomy
from flywheel.core.text import content_words
from flywheel.detectors.causes import brief
from flywheel.detectors.checks import FLAGGED, REVIEWED, SCORE_ONLY
from flywheel.labelling.caches import cached_vectors
from flywheel.labelling.clustering import Cause, assign
from flywheel.store import estimates
from flywheel.store.estimates import Answer, StepEstimate
from flywheel.workspace import Workspace

_Member = tuple[StepEstimate, Cause, Cause]  # with its cause as found, and as a note explains it

_MIN_NOTE_WORDS = 3  # "wrong" and "see above" name no cause


def cluster_steps(
    workspace: Workspace, steps: Sequence[StepEstimate], answers: Mapping[str, Answer], taxonomy: Taxonomy
) -> None:
    """Set the clusters of those steps that are members of one.

    A note moves a step to another cluster, but not to other peers: peers that lost their faults would look sound.
    """
    for step in steps:
        answer = answers.get(step.step_id)
        step.answer = answer.digest if answer else None
        # A reviewed member stays whatever the answer, or a cluster would look purer than it is.
        step.is_suspect = step.is_evident or step.p_error >= FLAGGED or bool(answer and step.was_suspect)
    members = _members(steps, answers, taxonomy)
    with workspace.store.reading() as connection:
        known, others = estimates.read_known_causes(connection), []
        # A new cause is compared with all that are stored, and the first step of each shows it.
        if has_new_cause := any(cause.key not in known for _, *causes in members for cause in causes):
            first_steps = estimates.first_steps_of_causes(connection, without=[step.step_id for step in steps])
            others = estimates.read_estimates(connection, first_steps)
    if has_new_cause:
        for step in others:
            step.is_suspect = step.was_suspect
        known = known | _clusters(workspace, [*members, *_members(others, answers, taxonomy)], known)
    for step, found, noted in members:
        step.error_class, step.check_name = found.error_class, found.check_name
        step.found_cluster, step.found_key = known[found.key], found.key
        step.cluster_id, step.cause, step.cause_key = known[noted.key], noted.reason, noted.key


def _members(steps: Sequence[StepEstimate], answers: Mapping[str, Answer], taxonomy: Taxonomy) -> list[_Member]:
    members = []
    for step in steps:
        answer = answers.get(step.step_id)
        if step.is_suspect or (answer and answer.verdict == "error"):
            found = _found_cause(step, answer, taxonomy)
            members.append((step, found, _noted_cause(found, answer, taxonomy)))
    return members


def _clusters(workspace: Workspace, members: list[_Member], known: Mapping[str, str]) -> dict[str, str]:
    """By the key of each of the members' causes."""
    founders: dict[Cause, StepEstimate] = {}
    for step, *causes in sorted(members, key=lambda member: (member[0].time, member[0].step_id)):
        for cause in causes:
            founders.setdefault(cause, step)
    vectors = cached_vectors(workspace, {cause.text: step.conversation_id for cause, step in founders.items()})
    cluster_of = assign({cause: step.step_id for cause, step in founders.items()}, known, vectors)
    return {cause.key: cluster_id for cause, cluster_id in cluster_of.items()}


def _found_cause(step: StepEstimate, answer: Answer | None, taxonomy: Taxonomy) -> Cause:
    error_class, check = step.error_class, step.check_name
    if answer and not step.is_suspect:
        error_class, check = answer.classes[0] if answer.classes else error_class, REVIEWED
    if not taxonomy.blames_model(error_class):
        return Cause(error_class, check, step.subject)
    return Cause(error_class, check, step.subject, step.cause, step.is_policy)


def _noted_cause(found: Cause, answer: Answer | None, taxonomy: Taxonomy) -> Cause:
    """A person's note explains a fault that no detector does."""
    if found.reason or found.check_name not in (SCORE_ONLY, REVIEWED) or not answer or answer.verdict != "error":
        return found
    note = brief(answer.note or "")
    is_the_models = all(map(taxonomy.blames_model, answer.classes))
    return replace(found, reason=note) if is_the_models and len(content_words(note)) >= _MIN_NOTE_WORDS else found
