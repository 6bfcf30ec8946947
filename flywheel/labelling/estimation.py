"""The second half of the stage: from scores and people's answers to pre-labels and clusters."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from flywheel.core.taxonomy import Taxonomy
from flywheel.detectors.checks import CERTAIN, CONSENSUS, FLAGGED, REVIEWED
from flywheel.detectors.model import Floats
from flywheel.labelling.acceptance import Audit, accepted_threshold
from flywheel.labelling.adaptation import Evidence, base_logit, guarded_refit
from flywheel.labelling.caches import cached_vectors
from flywheel.labelling.clustering import Cause, assign, consensus_of
from flywheel.records import Finding, Label
from flywheel.store import prelabels
from flywheel.store.labels import current_labels
from flywheel.store.prelabels import StepEstimate
from flywheel.workspace import Workspace

_MAX_REVIEWED = 5000  # the newest, for a refit
_CHUNK = 5000
_MAX_P_ERROR = 0.999  # only a certain check gives 1


@dataclass(frozen=True)
class Estimates:
    steps: list[StepEstimate]
    leaders: list[Cause]  # oldest first
    new_clusters: int
    model_labels: list[Label]
    base_rate: float
    is_refitted: bool
    accepted_above: float | None


def estimate(workspace: Workspace, taxonomy: Taxonomy) -> Estimates:
    with workspace.store.reading() as connection:
        steps = prelabels.read_estimates(connection)
        leaders = [Cause(*row) for row in prelabels.read_leaders(connection)]
        labels = current_labels(connection, [step.step_id for step in steps if step.is_reviewed])
        audited = prelabels.read_audits(connection)
    answers = {
        step_id: replace(label, classes=tuple(map(taxonomy.current_name, label.classes)))
        for step_id, label in labels.items()
    }
    is_fault = {step_id: _is_models_fault(label, taxonomy) for step_id, label in answers.items()}
    base, is_refitted = _set_p_errors(workspace, steps, is_fault)
    clusters = _cluster(workspace, steps, answers, leaders)
    for members in clusters.values():
        _spread_consensus(members, answers, taxonomy)

    audits = [Audit(p, 1 / chance, is_fault[step_id]) for step_id, p, chance in audited if step_id in is_fault]
    threshold = accepted_threshold(audits, workspace.settings.labelling.max_accepted_error)
    model_labels = [
        Label(
            step_id=step.step_id,
            verdict="error",
            source="model",
            author="labeller",
            classes=(step.error_class,),
            taxonomy_version=taxonomy.version,
        )
        for step in steps
        if threshold and step.p_error >= threshold and step.step_id not in answers and step.check_name not in CERTAIN
    ]
    known = set(leaders)
    new = [leader for leader in clusters if leader not in known]
    kept = [leader for leader in leaders if leader in clusters]
    return Estimates(steps, kept + new, len(new), model_labels, float(expit(base)), is_refitted, threshold)


def _is_models_fault(label: Label, taxonomy: Taxonomy) -> bool:
    return label.verdict == "error" and (not label.classes or any(map(taxonomy.blames_model, label.classes)))


def _set_p_errors(workspace: Workspace, steps: list[StepEstimate], is_fault: dict[str, bool]) -> tuple[float, bool]:
    """Set each step's p_error. Gives the base log odds, and whether a refit is used."""
    reviewed = [step for step in steps if step.step_id in is_fault][-_MAX_REVIEWED:]
    is_error = np.array([is_fault[step.step_id] for step in reviewed], bool)
    calls = [step for step in steps if step.makes_call]
    call_scores, conversations = np.array([step.score for step in calls]), [step.conversation_id for step in calls]
    base = base_logit(call_scores, conversations, np.array([step.score for step in reviewed]), is_error)
    refit = None
    if reviewed:
        found, evidence = _evidence(workspace, reviewed)
        refit = guarded_refit(evidence, np.array([is_fault[step.step_id] for step in found], bool), base)
    for step, p_error in zip(steps, expit(np.array([step.score for step in steps]) + base).tolist(), strict=True):
        step.p_error = p_error
    if refit:
        for start in range(0, len(steps), _CHUNK):
            found, evidence = _evidence(workspace, steps[start : start + _CHUNK])
            for step, p_error in zip(found, expit(refit.logits(evidence)).tolist() if found else (), strict=True):
                step.p_error = p_error
    for step in steps:
        step.p_error = 1.0 if step.check_name in CERTAIN else min(step.p_error, _MAX_P_ERROR)
    return base, refit is not None


def _evidence(workspace: Workspace, steps: list[StepEstimate]) -> tuple[list[StepEstimate], Evidence]:
    """Those of the steps that have not been erased meanwhile, and their evidence."""
    with workspace.store.reading() as connection:
        rows = prelabels.read_evidence(connection, [step.step_id for step in steps])
    found = [step for step in steps if step.step_id in rows]

    def stacked(column: str, dtype: Any) -> Floats:
        return np.array([np.frombuffer(rows[step.step_id][column], dtype) for step in found], np.float32)

    return found, Evidence.of(
        [step.conversation_id for step in found],
        [step.score for step in found],
        stacked("signals", np.float32),
        [rows[step.step_id]["checks"] for step in found],
        stacked("vector", np.int8) / 127,
    )


def _cluster(
    workspace: Workspace, steps: list[StepEstimate], answers: dict[str, Label], leaders: list[Cause]
) -> dict[Cause, list[StepEstimate]]:
    by_cause = defaultdict(list)
    for step in steps:
        answer = answers.get(step.step_id)
        # A reviewed member stays whatever the answer, or a cluster would look purer than it is.
        if step.is_evident or step.p_error >= FLAGGED or (answer and step.was_suspect):
            step.is_suspect = True
            by_cause[Cause(step.error_class, step.check_name, step.subject)].append(step)
        elif answer and answer.verdict == "error":
            step.error_class = answer.classes[0] if answer.classes else step.error_class
            by_cause[Cause(step.error_class, REVIEWED, step.subject)].append(step)
    owners = {cause.text: members[0].conversation_id for cause, members in by_cause.items()}
    vectors = cached_vectors(workspace, {leader.text: "" for leader in leaders} | owners)
    clusters: dict[Cause, list[StepEstimate]] = defaultdict(list)
    for cause, leader in assign(by_cause, leaders, vectors).items():
        clusters[leader] += by_cause[cause]
        for step in by_cause[cause]:
            step.cluster_id = leader.cluster_id
    return clusters


def _spread_consensus(members: list[StepEstimate], answers: dict[str, Label], taxonomy: Taxonomy) -> None:
    if members[0].check_name in CERTAIN or not taxonomy.blames_model(members[0].error_class):
        return
    # One vote a conversation, since a loop of ten like steps is one piece of evidence.
    votes = {step.conversation_id: answers[step.step_id] for step in members if step.step_id in answers}
    consensus = consensus_of([(_is_models_fault(label, taxonomy), label.classes) for label in votes.values()])
    if consensus is None:
        return
    evidence = f"{consensus.errors} of the {consensus.reviewed} reviewed steps in its cluster were faults"
    for step in members:
        if step.step_id not in answers:
            step.p_error = consensus.applied_to(step.p_error)
            step.error_class = consensus.error_class or step.error_class
            step.remark = prelabels.finding_json(Finding(step.error_class, evidence, CONSENSUS))
